package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/datadir"
)

// Endpoint is a server and the token to show it.
type Endpoint struct {
	URL, Token string
}

// AddClientFlags declares the settings that every command has.
func AddClientFlags(flags *pflag.FlagSet) {
	flags.String("url", "", "the server's address (default: this host's server)")
	flags.String("token", "", "the API token (default: admin.token in the data directory)")
	flags.Var(newValue("path", DefaultData, parsePath), "data", "the data directory")
	flags.String("config", DefaultFile, "the config file")
}

// Client resolves which server a command talks to. flags are the command's.
func Client(flags *pflag.FlagSet) (Endpoint, error) {
	all, err := resolve(flags)
	if err != nil {
		return Endpoint{}, err
	}
	data, err := datadir.At(text(all, "data"))
	if err != nil {
		return Endpoint{}, err
	}
	return complete(Endpoint{URL: text(all, "url"), Token: text(all, "token")}, data)
}

// Local returns the endpoint of the server on a data directory.
func Local(data datadir.Dir) (Endpoint, error) { return complete(Endpoint{}, data) }

func complete(e Endpoint, data datadir.Dir) (Endpoint, error) {
	recorded, _ := readLine(data.URLFile()) // absent until a server has run here
	e.URL = cmp.Or(e.URL, recorded, "http://"+DefaultListen)
	if e.Token != "" {
		return e, nil
	}
	// The admin token of this host's server must not be sent to another.
	if e.URL != recorded && !isLoopback(e.URL) {
		return e, fmt.Errorf("there is no token for %s; set ROOST_TOKEN", e.URL)
	}
	var err error
	switch e.Token, err = readLine(data.AdminToken()); {
	case errors.Is(err, fs.ErrNotExist):
		return e, fmt.Errorf("no server has run in %s; run: roost up, or set ROOST_URL and ROOST_TOKEN to use another", data)
	case err != nil:
		return e, fmt.Errorf("cannot read the admin token (%w); use sudo, or set ROOST_TOKEN", err)
	}
	return e, nil
}

func readLine(path string) (string, error) {
	line, err := os.ReadFile(path)
	return strings.TrimSpace(string(line)), err
}

func isLoopback(address string) bool {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, err := netip.ParseAddr(u.Hostname())
	return u.Hostname() == "localhost" || err == nil && ip.IsLoopback()
}
