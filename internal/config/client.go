package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/datadir"
)

// Endpoint is a server and the token to show it.
type Endpoint struct {
	URL, Token string
	// Org is the organization that was asked for, or "" for the token's own.
	Org string
	// FromLogin is set if "roost login" kept the token.
	FromLogin bool
}

// AddClientFlags declares the settings that every command has.
func AddClientFlags(flags *pflag.FlagSet) {
	flags.String("url", "", "the server's address (default: this host's server, or else that of the latest login)")
	flags.String("token", "", "the API token (default: admin.token in the data directory, or your login)")
	flags.String("org", "", "the organization to act in (default: the token's own)")
	flags.Var(newValue(pathKind, DefaultData, parsePath), "data", "the data directory")
	flags.String("config", DefaultFile, "the config file")
}

// Asked is what a command's settings say of its server. They may say nothing.
type Asked struct {
	Endpoint
	data datadir.Dir
	// dataNamed says that a flag or a variable chose the directory, and so its server.
	dataNamed bool
}

// Ask reads the client's settings. flags are the command's.
func Ask(flags *pflag.FlagSet) (Asked, error) {
	all, err := resolve(flags)
	if err != nil {
		return Asked{}, err
	}
	a := Asked{
		Endpoint:  Endpoint{URL: text(all, "url"), Token: text(all, "token"), Org: strings.ToLower(text(all, "org"))},
		dataNamed: flags.Changed("data") || os.Getenv(variable("data")) != "",
	}
	if strings.Trim(a.Org, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return Asked{}, fmt.Errorf("%q is not the name of an organization, which has letters, digits and hyphens; see --org and ROOST_ORG", a.Org)
	}
	a.data, err = datadir.At(text(all, "data"))
	return a, err
}

// DataDir resolves the data directory for a command that has only the client's flags.
func DataDir(flags *pflag.FlagSet) (datadir.Dir, error) {
	a, err := Ask(flags)
	return a.data, err
}

// Client resolves which server a command talks to. flags are the command's.
func Client(flags *pflag.FlagSet) (Endpoint, error) {
	a, err := Ask(flags)
	if err != nil {
		return Endpoint{}, err
	}
	return a.Resolve()
}

// Resolve fills in what was not asked for. A login never draws a command away from
// this host's server, unless that server is closed to the user.
func (a Asked) Resolve() (Endpoint, error) {
	e, err := complete(a.Endpoint, a.data)
	if a.Token != "" || a.URL == "" && (err == nil || errors.Is(err, errAdminTokenGone)) {
		return e, err
	}
	credentials, readErr := ReadCredentials()
	if readErr != nil && err != nil {
		return e, readErr
	}
	logins := credentials.For(a.Server(credentials))
	if len(logins) == 0 {
		return e, err
	}
	i := slices.IndexFunc(logins, func(l Login) bool { return a.Org == "" || l.Org == a.Org })
	if i < 0 {
		i = slices.IndexFunc(logins, func(l Login) bool { return l.Operator })
	}
	if i < 0 {
		return e, fmt.Errorf("you have no login to the organization %s; run: roost login %s --org %[1]s", a.Org, logins[0].URL)
	}
	login := logins[i]
	if login.Expired() {
		return e, fmt.Errorf("your login to %s has expired; run: roost login %[1]s", login.URL)
	}
	return Endpoint{URL: login.URL, Token: login.Token, Org: a.Org, FromLogin: true}, nil
}

// Server returns the URL whose logins count: the one asked for, else that of the
// data directory if it was named, else the latest login's, else this host's.
func (a Asked) Server(credentials *Credentials) string {
	if a.URL == "" && !a.dataNamed && len(credentials.Logins) > 0 {
		return credentials.Logins[0].URL
	}
	local, _ := localURL(a.data)
	return cmp.Or(a.URL, local)
}

// Local returns the endpoint of the server on a data directory.
func Local(data datadir.Dir) (Endpoint, error) { return complete(Endpoint{}, data) }

func localURL(data datadir.Dir) (address string, hasRun bool) {
	recorded, _ := readLine(data.URLFile()) // absent until a server has run here
	return cmp.Or(recorded, "http://"+DefaultListen), recorded != ""
}

var errAdminTokenGone = errors.New("to get a new token, run: roost up, or restart the server")

func complete(e Endpoint, data datadir.Dir) (Endpoint, error) {
	local, hasRun := localURL(data)
	e.URL = cmp.Or(e.URL, local)
	if e.Token != "" {
		return e, nil
	}
	// The admin token must not be sent to another server, and any other port on
	// loopback may be a tunnel to one.
	if authority(e.URL) != authority(local) {
		return e, fmt.Errorf("there is no token for %s; run: roost login %[1]s, or set ROOST_TOKEN (admin.token in %s is only for %s)", e.URL, data, local)
	}
	var err error
	switch e.Token, err = readLine(data.AdminToken()); {
	case errors.Is(err, fs.ErrNotExist) && hasRun:
		return e, fmt.Errorf("%s is missing; %w", data.AdminToken(), errAdminTokenGone)
	case errors.Is(err, fs.ErrNotExist):
		return e, fmt.Errorf("no server has run in %s; run: roost up. To use another, run: roost login URL, or set ROOST_URL and ROOST_TOKEN", data)
	case err != nil:
		return e, fmt.Errorf("cannot read the admin token (%w); use sudo, run: roost login, or set ROOST_TOKEN", err)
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
	if foldHost(u.Hostname()) == "localhost" {
		return "127.0.0.1:" + u.Port()
	}
	return foldHost(u.Host)
}
