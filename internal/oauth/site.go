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

// ConsentPath is the page, on the server's own host, where a person answers a client.
const ConsentPath = "/console/consent"

// Site is where the server is.
//
// A client holds the server to the address by which it came, so there is an issuer for
// each. They have only hosts that are the server's for certain: if a stranger could have
// an answer carry the issuer of another server, a client would send that server the code.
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
	if err != nil || u.Hostname() == "" || text != u.Scheme+"://"+u.Host {
		return nil, false
	}
	if _, err := strconv.ParseUint(u.Port(), 10, 16); err != nil && u.Port() != "" {
		return nil, false
	}
	usual, known := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	u.Host = strings.TrimSuffix(strings.TrimSuffix(u.Host, usual), ":")
	return u, known
}

// issuer accepts any port, which a tunnel may have changed.
func (s Site) issuer(text string) (*url.URL, bool) {
	u, ok := parseOrigin(text)
	return u, ok && (u.Hostname() == s.Own.Hostname() && u.Scheme == s.Own.Scheme || isLoopback(u.Hostname()))
}

// IssuerOf returns the issuer for the address by which a request came.
func (s Site) IssuerOf(r *http.Request) (string, error) {
	scheme := "http"
	if name := (&url.URL{Host: r.Host}).Hostname(); r.TLS != nil || s.BehindProxy && strings.EqualFold(name, s.Own.Hostname()) {
		scheme = "https"
	}
	u, ok := s.issuer(scheme + "://" + r.Host)
	if !ok {
		return "", fault.New(fault.NotFound, "OAuth is not served at this address; connect to %s%s, send a token as the header "+
			"Authorization: Bearer TOKEN, or have the operator name this host with --domain", s.Own, ResourcePath)
	}
	return u.String(), nil
}

// consentOrigin is where a browser that has reached an issuer finds the server's own host.
func (s Site) consentOrigin(issuer *url.URL) string {
	if issuer.Hostname() != s.Own.Hostname() && !isLoopback(s.Own.Hostname()) {
		return s.Own.String()
	}
	return strings.TrimSuffix(issuer.Scheme+"://"+s.Own.Hostname()+":"+issuer.Port(), ":")
}

// ConsentURL returns the page that answers an authorization request.
func (s Site) ConsentURL(r *http.Request) (string, error) {
	issuer, err := s.IssuerOf(r)
	if err != nil {
		return "", err
	}
	u, _ := s.issuer(issuer) // IssuerOf has checked it
	query := r.URL.Query()
	query.Set(issuerParam, issuer)
	return s.consentOrigin(u) + ConsentPath + "?" + query.Encode(), nil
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
