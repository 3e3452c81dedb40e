package config

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// DefaultSSHPort is used on the API's address, if it is free.
const DefaultSSHPort = 2222

// SSH has the settings of the SSH server.
type SSH struct {
	// Listen is an address, Auto or Off.
	Listen string
	// Host and Port are what clients are told, where they are not zero.
	Host string
	Port int
	// Timeout is how long a client may leave probes unanswered. Zero means for ever.
	Timeout time.Duration
}

func addSSHFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("address", Auto, parseSSHListen), "ssh-listen", "address and port of SSH; auto is port 2222 on the API's address if that is free; off for none")
	flags.Var(newValue("host", "", parseSSHAddress), "ssh-address", "HOST or HOST:PORT that SSH clients are told to use (default: where SSH listens)")
	flags.Var(newValue("duration", "1m", parseSSHTimeout), "ssh-timeout", "time after which an SSH client that does not answer is dropped; 0 for never")
}

func sshOf(all *pflag.FlagSet) SSH {
	s := parsed[SSH](all, "ssh-address")
	s.Listen, s.Timeout = parsed[string](all, "ssh-listen"), parsed[time.Duration](all, "ssh-timeout")
	return s
}

func parseSSHListen(text string) (string, error) {
	if word := strings.ToLower(text); word == Auto || word == Off {
		return word, nil
	}
	address, err := parseListen(text)
	if err != nil {
		return "", fmt.Errorf("%q is not an address and a port; write it like 127.0.0.1:%d, or :%[2]d for every address, or auto or off", text, DefaultSSHPort)
	}
	return address, nil
}

// parseSSHAddress takes HOST or HOST:PORT. The host ends up in clients' SSH config, so it
// is held to a name or an address.
func parseSSHAddress(text string) (s SSH, err error) {
	if text == "" {
		return s, nil
	}
	host := strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	if name, port, notPair := net.SplitHostPort(text); notPair == nil {
		var number uint64
		if number, err = strconv.ParseUint(port, 10, 16); number == 0 {
			err = strconv.ErrRange
		}
		host, s.Port = name, int(number)
	}
	if ip, notAddress := netip.ParseAddr(host); notAddress == nil && ip.Zone() == "" {
		s.Host = ip.String()
	} else if err == nil {
		s.Host, err = domainNames.ToASCII(strings.TrimSuffix(host, "."))
	}
	if err != nil || strings.HasSuffix(s.Host, ".") {
		return SSH{}, fmt.Errorf("%q is not a host, or a host and a port; write it like ssh.example.com or ssh.example.com:22, without ssh:// or a user", text)
	}
	return s, nil
}

func parseSSHTimeout(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err == nil && d > 0 && d < time.Second {
		err = fmt.Errorf("%q would drop clients that are there; give at least 1s, or 0 for never", text)
	}
	return d, err
}
