package config

import (
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/netip"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/net/idna"
)

// Off is the value of https-listen for a server behind a proxy that ends TLS, and of
// ssh-listen for one without SSH.
const Off = "off"

const (
	defaultHTTPSListen = ":443"
	defaultACMECA      = "https://acme-v02.api.letsencrypt.org/directory"
)

// Domain is the settings of HTTPS URLs. They are unused if Name is empty.
type Domain struct {
	Name string
	// Port is the one in URLs, or 0 for that of Listen.
	Port int
	// Listen is an address, or Off.
	Listen string
	// Without these files, certificates come from the authority at ACMECA.
	CertFile, KeyFile string
	ACMECA, ACMEEmail string
}

func addDomainFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("name", "", parseDomain), "domain", "serve machines at https://NAME.DOMAIN (default: http://NAME.localhost)")
	flags.Var(newValue("address", defaultHTTPSListen, parseHTTPSListen), "https-listen", "address and port of HTTPS, with --domain; off behind a proxy that ends TLS")
	flags.Var(newValue(pathKind, "", parseFile), "tls-cert", "PEM certificate for DOMAIN and *.DOMAIN (default: obtain them from --acme-ca)")
	flags.Var(newValue(pathKind, "", parseFile), "tls-key", "PEM private key of --tls-cert")
	flags.Var(newValue("url", defaultACMECA, parseACMECA), "acme-ca", "directory of the certificate authority")
	flags.Var(newValue("address", "", parseEmail), "acme-email", "contact for the certificate authority")
}

func domainOf(all *pflag.FlagSet) (Domain, error) {
	d := parsed[Domain](all, "domain")
	d.Listen = parsed[string](all, "https-listen")
	d.CertFile, d.KeyFile = parsed[string](all, "tls-cert"), parsed[string](all, "tls-key")
	d.ACMECA, d.ACMEEmail = parsed[string](all, "acme-ca"), parsed[string](all, "acme-email")
	switch {
	case (d.CertFile == "") != (d.KeyFile == ""):
		return d, errors.New("--tls-cert and --tls-key go together; name the same file twice if it holds both")
	case d.CertFile != "" && d.Name == "":
		return d, errors.New("--tls-cert needs --domain, the name that the certificate is for")
	case d.CertFile != "" && d.Listen == Off:
		return d, errors.New("--tls-cert is of no use with --https-listen off; give the certificate to the proxy")
	case d.Name != "" && d.CertFile == "" && d.Listen != Off && d.ACMECA == defaultACMECA && !isPublicName(d.Name):
		return d, fmt.Errorf("no public authority issues certificates for %q; give one with --tls-cert, or leave --domain out for http://NAME.localhost", d.Name)
	}
	return d, nil
}

func isPublicName(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	return last != name && last != "localhost" && last != "local" && last != "internal"
}

var domainNames = idna.New(idna.MapForLookup(), idna.VerifyDNSLength(true), idna.BidiRule())

// parseDomain takes NAME or NAME:PORT.
func parseDomain(text string) (d Domain, err error) {
	if text == "" {
		return d, nil
	}
	name := text
	if host, port, notPair := net.SplitHostPort(text); notPair == nil {
		var number uint64
		number, err = strconv.ParseUint(port, 10, 16)
		name, d.Port = host, int(number)
	}
	if err == nil {
		d.Name, err = domainNames.ToASCII(strings.TrimSuffix(name, "."))
	}
	if _, notAddress := netip.ParseAddr(d.Name); err != nil || notAddress == nil || strings.HasSuffix(d.Name, ".") {
		return d, fmt.Errorf("%q is not a domain name; write it like machines.example.com, without https:// or *", text)
	}
	return d, nil
}

func parseHTTPSListen(text string) (string, error) {
	if strings.EqualFold(text, Off) {
		return Off, nil
	}
	if _, err := parseListen(text); err != nil {
		return "", fmt.Errorf("%q is not an address and a port; write it like %s, or off", text, defaultHTTPSListen)
	}
	return foldHost(text), nil
}

func parseFile(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if _, err := parsePath(text); err != nil {
		return "", err
	}
	return filepath.Abs(text)
}

func parseACMECA(text string) (string, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "https" || u.Host == "" {
		return "", fmt.Errorf("%q is not the URL of an ACME directory; one looks like %s", text, defaultACMECA)
	}
	u.Host = foldHost(u.Host)
	return u.String(), nil
}

func parseEmail(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	address, err := mail.ParseAddress(strings.TrimSuffix(text, "."))
	if err != nil {
		return "", fmt.Errorf("%q is not an email address", text)
	}
	at := strings.LastIndexByte(address.Address, '@')
	return address.Address[:at] + strings.ToLower(address.Address[at:]), nil
}
