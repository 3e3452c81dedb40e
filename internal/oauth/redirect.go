package oauth

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// browserSchemes have a meaning of their own to a browser, so no app can claim them. So
// have those that begin with web+, which lead to websites.
var browserSchemes = []string{
	"about", "blob", "chrome", "chrome-extension", "content", "data", "file", "filesystem", "ftp", "intent", "jar", "javascript",
	"moz-extension", "resource", "smb", "vbscript", "view-source", "ws", "wss",
}

// parseRedirect refuses, too, what a browser would read otherwise than a person or Go.
func parseRedirect(text string) (*url.URL, *Error) {
	refuse := func(why string) (*url.URL, *Error) {
		return nil, Refuse(InvalidRedirectURI, "the redirect URI %.200q %s", text, why)
	}
	u, err := url.Parse(text)
	if err != nil || u.Scheme == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`\"<>`, r) }) {
		return refuse("is not an absolute URI in ASCII")
	}
	web := u.Scheme == "http" || u.Scheme == "https"
	_, portErr := strconv.ParseUint(u.Port(), 10, 16)
	switch {
	case slices.Contains(browserSchemes, u.Scheme) || strings.HasPrefix(u.Scheme, "web+") || u.Opaque != "" || u.Host == "" && u.Path == "":
		return refuse("is not allowed; use https, http on loopback, or an app's own scheme, as in com.example.app:/callback")
	case strings.Contains(text, "#") || u.User != nil:
		return refuse("must have no fragment and no user")
	case web && !isPlainHost(u.Hostname()) || u.Port() != "" && portErr != nil:
		return refuse("has no valid host and port")
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return refuse("must use https, since its host is not 127.0.0.1, [::1] or localhost")
	}
	return u, nil
}

func isPlainHost(name string) bool {
	return name != "" && strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_.:") == ""
}

// sameRedirect compares exactly, but for the port of a program on loopback, which takes
// whichever is free (RFC 8252).
func sameRedirect(registered, asked string) bool {
	portless := func(text string) string {
		if u, err := parseRedirect(text); err == nil && u.Scheme == "http" && u.Port() != "" {
			return strings.Replace(text, u.Host, strings.TrimSuffix(u.Host, ":"+u.Port()), 1)
		}
		return text
	}
	return portless(registered) == portless(asked)
}

// Place is the sort of thing that a redirect URI leads to.
type Place int

// The places.
const (
	// Website is any other host, over HTTPS.
	Website Place = iota
	// Program listens on the loopback of the browser's computer.
	Program
	// App is whatever has claimed the URI's scheme there.
	App
	// Machine is a URL of this server, which the code in a machine answers.
	Machine
)

// Destination is where a browser is sent with the answer.
type Destination struct {
	URI   string
	Place Place
	// Name is the URI's host, or the scheme of an App.
	Name string
}

func (s Site) destination(text string, u *url.URL) Destination {
	d := Destination{URI: text, Name: strings.ToLower(u.Host)}
	switch {
	case u.Scheme != "http" && u.Scheme != "https":
		d.Place, d.Name = App, u.Scheme+":"
	case isLoopback(u.Hostname()):
		d.Place = Program
	case s.isMachine(u.Hostname()):
		d.Place = Machine
	}
	return d
}
