package ingress

import (
	"net"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

// maxLabel is the most that DNS allows between two dots.
const maxLabel = 63

// shareParam is the query parameter that holds a share link's secret.
const shareParam = "roost_share"

// Site is where the URLs are. The domain itself is the server's own host, and
// each name directly under it is a machine's.
type Site struct {
	HTTPS  bool
	Domain string
	Port   int
}

// target is what a machine's host names. No such machine need exist.
type target struct {
	machine.Ref
	// port is 0 for the main URL.
	port int
	// sandboxID is set for a sandbox, and byID if its host has that alone for a name.
	sandboxID string
	byID      bool
}

func (t target) name() string {
	if t.byID {
		return t.sandboxID
	}
	return t.Name
}

func (t target) label() string {
	label := t.name()
	if t.port != 0 {
		label = strconv.Itoa(t.port) + "-" + label
	}
	if t.Org != auth.DefaultOrg && !t.byID {
		label += "--" + t.Org
	}
	return label
}

// parseLabel reads [PORT-]NAME[--ORG]. A name starts with a letter and has no
// "--", so there is one reading. Other spellings name no machine: each would be
// one more origin, and one more certificate.
func parseLabel(label string) target {
	var t target
	rest := label
	if digits, name, ok := strings.Cut(label, "-"); ok && digits != "" && digits[0] <= '9' {
		port, _ := strconv.ParseUint(digits, 10, 16) // a bad one fails the comparison below
		t.port, rest = int(port), name
	}
	if t.Name, t.Org, _ = strings.Cut(rest, "--"); t.Org == "" {
		t.Org = auth.DefaultOrg
	}
	if t.label() != label {
		return target{Ref: machine.Ref{Org: auth.DefaultOrg, Name: label}}
	}
	return t
}

// splitHost returns the name in a Host header, in its plain form, and its port
// with the colon or "".
func splitHost(host string) (name, port string) {
	if i := strings.LastIndexByte(host, ':'); i >= 0 {
		host, port = host[:i], host[i:]
	}
	return strings.ToLower(strings.TrimSuffix(host, ".")), port
}

// target reports whether host, which may have a port, is a machine's.
func (s Site) target(host string) (target, bool) {
	name, _ := splitHost(host)
	label, domain, _ := strings.Cut(name, ".")
	if domain != s.Domain || label == "" {
		return target{}, false
	}
	return parseLabel(label), true
}

func (s Site) isOwn(host string) bool {
	name, _ := splitHost(host)
	return name == s.Domain
}

func (s Site) scheme() string {
	if s.HTTPS {
		return "https"
	}
	return "http"
}

func (s Site) origin(name string) string { return s.scheme() + "://" + s.withPort(name) }

func (s Site) withPort(name string) string {
	if s.HTTPS && s.Port == 443 || !s.HTTPS && s.Port == 80 {
		return name
	}
	return net.JoinHostPort(name, strconv.Itoa(s.Port))
}

// Authority is the domain, with the port unless that is the scheme's own.
func (s Site) Authority() string { return s.withPort(s.Domain) }

// originBeside is the origin of name at the port by which a request came, which
// a tunnel may have changed.
func (s Site) originBeside(requestHost, name string) string {
	_, port := splitHost(requestHost)
	if _, err := strconv.ParseUint(strings.TrimPrefix(port, ":"), 10, 16); err != nil {
		port = ""
	}
	return s.scheme() + "://" + name + port
}

func (s Site) hostOf(t target) string { return t.label() + "." + s.Domain }

// OwnURL is the address of the server's own host.
func (s Site) OwnURL() string { return s.origin(s.Domain) }

// URL is the address of one of a machine's ports, or with port 0 its main URL.
func (s Site) URL(ref machine.Ref, port int) string {
	return s.origin(s.hostOf(target{Ref: ref, port: port}))
}

// ShareLink is a URL with a share's secret.
func (s Site) ShareLink(ref machine.Ref, port int, secret string) string {
	return s.URL(ref, port) + "/?" + shareParam + "=" + secret
}
