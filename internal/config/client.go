package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
	flags.Var(newValue(pathKind, DefaultData, parsePath), "data", "the data directory")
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
	local := cmp.Or(recorded, "http://"+DefaultListen)
	e.URL = cmp.Or(e.URL, local)
	if e.Token != "" {
		return e, nil
	}
	// The admin token must not be sent to another server, and any other port on
	// loopback may be a tunnel to one.
	if authority(e.URL) != authority(local) {
		return e, fmt.Errorf("there is no token for %s; set ROOST_TOKEN (admin.token in %s is only for %s)", e.URL, data, local)
	}
	var err error
	switch e.Token, err = readLine(data.AdminToken()); {
	case errors.Is(err, fs.ErrNotExist) && recorded != "":
		return e, fmt.Errorf("%s is missing; to get a new token, run: roost up, or restart the server", data.AdminToken())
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

// authority returns the host and port of a URL, whose scheme may be left out, or
// "" if it has none.
func authority(address string) string {
	if !strings.Contains(address, "://") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	if strings.EqualFold(u.Hostname(), "localhost") {
		return "127.0.0.1:" + u.Port()
	}
	return u.Host
}
