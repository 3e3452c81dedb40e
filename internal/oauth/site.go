package oauth

import (
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// ResourcePath is the path of the one resource that grants are for.
const ResourcePath = "/mcp"

// ConsentPath is the console's page where a person answers a client.
const ConsentPath = "/console/-/consent"

// Site is where the server is.
//
// A client holds the server to the address by which it came, so there is an issuer for
// each. Headers that name one count only for the answer to their own request. The issuer
// that goes with a code is the address in the consenting browser, which no stranger can
// forge: with another server's there, a client would send that server the code.
type Site struct {
	// Own is the server's own host, as in https://example.com or http://localhost:8080.
	// The names directly under it are machines'.
	Own *url.URL
	// BehindProxy says that a proxy in front ends TLS for Own.
	BehindProxy bool
}

func isLoopback(name string) bool {
	addr, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && addr.IsLoopback() && addr.Zone() == ""
}

// parseOrigin reads a scheme and a host with nothing after them, and spells them as a
// browser would.
func parseOrigin(text string) (*url.URL, bool) {
	text = strings.ToLower(text)
	u, err := url.Parse(text)
	if err != nil || !isPlainHost(u.Hostname()) || text != u.Scheme+"://"+u.Host {
		return nil, false
	}
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		return nil, false
	}
	usual, known := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(strings.TrimSuffix(u.Host, usual), ":")
	return u, known
}

func (s Site) issuerOf(r *http.Request) (*url.URL, error) {
	scheme, name := "http", (&url.URL{Host: r.Host}).Hostname()
	forwarded, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Proto"), ",")
	if r.TLS != nil || strings.EqualFold(forwarded, "https") || s.BehindProxy && strings.EqualFold(name, s.Own.Hostname()) {
		scheme = "https"
	}
	u, ok := parseOrigin(scheme + "://" + r.Host)
	if !ok || s.isMachine(name) || scheme == "http" && !isLoopback(name) {
		return nil, fault.New(fault.NotFound, "OAuth is served only over HTTPS and on loopback; connect to %s%s, send a token as the header "+
			"Authorization: Bearer TOKEN, or have the proxy in front send X-Forwarded-Proto", s.Own, ResourcePath)
	}
	return u, nil
}

// IssuerOf returns the issuer for the address by which a request came.
func (s Site) IssuerOf(r *http.Request) (string, error) {
	u, err := s.issuerOf(r)
	if err != nil {
		return "", err
	}
	return u.String(), nil
}

// consentOrigin gives loopback one name, since a browser is signed in to each apart.
func consentOrigin(issuer *url.URL) string {
	if name := issuer.Hostname(); issuer.Scheme != "http" || name != "127.0.0.1" && name != "::1" {
		return issuer.String()
	}
	return strings.TrimSuffix("http://localhost:"+issuer.Port(), ":")
}

// ConsentURL returns the page that answers an authorization request.
func (s Site) ConsentURL(r *http.Request) (string, error) {
	issuer, err := s.issuerOf(r)
	if err != nil {
		return "", err
	}
	query := r.URL.Query()
	query.Set(issuerParam, issuer.String())
	return consentOrigin(issuer) + ConsentPath + "?" + query.Encode(), nil
}

// isMachine reports whether a host is, or may become, that of a machine's URL.
func (s Site) isMachine(name string) bool {
	return strings.HasSuffix(strings.TrimRight(strings.ToLower(name), "."), "."+s.Own.Hostname())
}

// checkResources takes the server's origin for its resource too, as older clients send.
func checkResources(issuer string, resources []string) *Error {
	for _, resource := range resources {
		u, ok := parseOrigin(strings.TrimSuffix(strings.TrimSuffix(resource, "/"), ResourcePath))
		if resource != "" && (!ok || u.String() != issuer) {
			return Refuse(InvalidTarget, "the only resource here is %s%s, not %.200q", issuer, ResourcePath, resource)
		}
	}
	return nil
}
