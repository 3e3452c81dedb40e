// Package connector holds credentials for machines, and adds them to requests on
// their way out, so that no machine ever has one. A connector ties one to a host, and
// a machine's own Headers name secrets of its organization's.
//
// Connectors and secrets live in memory, and each change is written through to the database.
// A guest's connection therefore costs no query.
package connector

import (
	"net"
	"strconv"
	"strings"
	"time"
)

// Custom is the provider of a connector that follows no preset.
const Custom = "custom_api"

// The places for a credential, by Sprites' names.
const (
	InHeader       = "header"
	InCustomHeader = "custom_header"
	InBasic        = "basic"
	InQuery        = "query_param"
	InPath         = "url_path"
)

const (
	// placeholderMark is in every placeholder, before the connector's name.
	placeholderMark = "roost-placeholder-"
	// tokenSlot stands in a base URL where InPath puts the credential.
	tokenSlot = "{token}"
	httpsPort = 443
)

// Connector describes a credential, and holds none.
type Connector struct {
	ID, Org, Name string
	Settings
	Created, Updated time.Time
}

// Settings are stored as JSON. Provider, BaseURL, Auth and OAuth never change, so
// nobody can point a stored secret at a host of their own.
type Settings struct {
	Provider    string `json:"provider"`
	Description string `json:"description,omitzero"`
	BaseURL     string `json:"base_url"`
	Auth        Auth   `json:"auth"`
	// Env names the variables in which admitted machines find the placeholder.
	Env    []string `json:"env,omitzero"`
	Policy Policy   `json:"policy"`
	OAuth  *OAuth   `json:"oauth,omitzero"`
	// Pending says that an OAuth connector has no token yet.
	Pending bool `json:"pending,omitzero"`
}

// Auth says where in a request the credential goes.
type Auth struct {
	Method string `json:"method"`
	// Name is that of the header, the query parameter or the Basic user.
	Name string `json:"name,omitzero"`
	// Prefix is a word before the credential in a header.
	Prefix string `json:"prefix,omitzero"`
}

// OAuth describes an application that is registered with a provider.
type OAuth struct {
	ClientID     string   `json:"client_id"`
	AuthorizeURL string   `json:"authorize_url,omitzero"`
	TokenURL     string   `json:"token_url"`
	Scopes       []string `json:"scopes,omitzero"`
}

// Machine is what a policy knows of one.
type Machine struct {
	Org, Name string
	Labels    []string
	// Headers are the machine's own rules, or nil.
	Headers *Headers
}

// Placeholder is what machines hold in place of the credential. It is no secret:
// the server knows a machine by its link.
func (c Connector) Placeholder() string {
	return presetOf(c.Provider).keyPrefix + placeholderMark + c.Name
}

// Hosts lists where the credential may go, with each port that is not 443.
func (c Connector) Hosts() (hosts []string) {
	for _, s := range c.sites() {
		hosts = append(hosts, s.String())
	}
	return hosts
}

// address is a host and a port that speak HTTPS.
type address struct {
	host string
	port uint16
}

func (a address) String() string {
	if a.port == httpsPort {
		return a.host
	}
	return net.JoinHostPort(a.host, strconv.Itoa(int(a.port)))
}

// parseAddress reads the value of a Host header.
func parseAddress(text string) (_ address, ok bool) {
	host, port, hasPort := strings.Cut(text, ":")
	a := address{strings.TrimSuffix(strings.ToLower(host), "."), httpsPort}
	if !hasPort {
		return a, true
	}
	n, err := strconv.ParseUint(port, 10, 16)
	a.port = uint16(n)
	return a, err == nil && n > 0
}

// site is one place to which a connector's credential goes.
type site struct {
	address
	// base is the escaped path that requests start with, without a last slash.
	base string
	auth Auth
	// gitOnly leaves alone the requests that are not git's.
	gitOnly bool
}

// sites starts with that of the base URL.
func (c Connector) sites() []site {
	authority, path, _ := strings.Cut(strings.TrimPrefix(c.BaseURL, "https://"), "/")
	first := site{auth: c.Auth}
	first.address, _ = parseAddress(authority) // it was checked before it was stored
	if path != "" {
		first.base = "/" + strings.Replace(path, tokenSlot, c.Placeholder(), 1)
	}
	if p := presetOf(c.Provider); c.BaseURL == p.baseURL {
		return append([]site{first}, p.more...)
	}
	return []site{first}
}

// below returns what follows the site's base in an escaped path.
func (s site) below(path string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(path, s.base)
	if rest == "" {
		rest = "/"
	}
	return rest, ok && rest[0] == '/' && (!s.gitOnly || isGit(rest))
}

func isGit(path string) bool {
	return strings.HasSuffix(path, "/info/refs") || strings.HasSuffix(path, "/git-upload-pack") ||
		strings.HasSuffix(path, "/git-receive-pack") || strings.Contains(path, "/info/lfs/")
}
