package connector

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

const maxEndpoints = 256

// Policy says which machines may use a connector, and for what. The zero value
// admits none. Its JSON is Sprites' access_policy.
type Policy struct {
	// AllowAll admits every machine. Otherwise one needs the prefix and all the labels.
	AllowAll   bool     `json:"allow_all,omitzero"`
	NamePrefix string   `json:"name_prefix,omitzero"`
	Labels     []string `json:"sprite_labels,omitempty"`
	// Methods and Allowed allow all when they are empty. An endpoint is a path below
	// the base URL, which may end in * and follow a method. Blocked wins.
	Methods []string `json:"allowed_methods,omitempty"`
	Allowed []string `json:"allowed_endpoints,omitempty"`
	Blocked []string `json:"blocked_endpoints,omitempty"`
}

var (
	validMethod = regexp.MustCompile(`^[A-Z][A-Z-]{0,31}$`)
	validPrefix = regexp.MustCompile(`^[a-z0-9-]{0,63}$`)
)

// Admits reports whether a machine of the connector's organization may use it.
func (p Policy) Admits(m Machine) bool {
	if p.AllowAll {
		return true
	}
	lacks := func(label string) bool { return !slices.Contains(m.Labels, label) }
	return (p.NamePrefix != "" || len(p.Labels) > 0) && strings.HasPrefix(m.Name, p.NamePrefix) && !slices.ContainsFunc(p.Labels, lacks)
}

// clean returns the policy as it is stored, with methods in upper case.
func (p Policy) clean() (Policy, error) {
	if p.NamePrefix = strings.ToLower(p.NamePrefix); !validPrefix.MatchString(p.NamePrefix) {
		return p, invalid("no machine's name starts with %.80q; a prefix has letters, digits and hyphens, and no *", p.NamePrefix)
	}
	if len(p.Labels) > maxListed || len(p.Methods) > maxListed || len(p.Allowed)+len(p.Blocked) > maxEndpoints {
		return p, invalid("a policy has at most %d labels, %[1]d methods and %d endpoints", maxListed, maxEndpoints)
	}
	if slices.ContainsFunc(p.Labels, func(label string) bool { return label == "" || !isText(label) }) {
		return p, invalid("a label is one line of text, and not empty")
	}
	p.Methods, p.Allowed, p.Blocked = slices.Clone(p.Methods), slices.Clone(p.Allowed), slices.Clone(p.Blocked)
	for i, method := range p.Methods {
		if p.Methods[i] = strings.ToUpper(strings.TrimSpace(method)); !validMethod.MatchString(p.Methods[i]) {
			return p, invalid("%.50q is not an HTTP method; name each by itself, as in GET", method)
		}
	}
	for _, list := range [][]string{p.Allowed, p.Blocked} {
		for i, text := range list {
			e, err := parseEndpoint(text)
			if err != nil {
				return p, err
			}
			list[i] = e.text
		}
	}
	return p, nil
}

// endpoint is a parsed rule.
type endpoint struct {
	text, method string
	// path is normalized, and loose is folded.
	path, loose string
	isPrefix    bool
}

func parseEndpoint(text string) (e endpoint, _ error) {
	e.text = strings.TrimSpace(text)
	pattern := e.text
	if method, rest, ok := strings.Cut(pattern, " "); ok && validMethod.MatchString(strings.ToUpper(method)) {
		e.method, pattern = strings.ToUpper(method), strings.TrimSpace(rest)
		e.text = e.method + " " + pattern
	}
	if pattern, e.isPrefix = strings.CutSuffix(pattern, "*"); pattern == "" && e.isPrefix {
		pattern = "/"
	}
	if !strings.HasPrefix(pattern, "/") || strings.Contains(pattern, "*") || !isText(text) {
		return e, invalid("%.100q is not an endpoint; write a path, with a * only at its end, as in /repos/acme/* or \"POST /v1/messages\"", text)
	}
	checked := pattern
	if e.isPrefix {
		checked += "x" // so that /.* can stand for dot files
	}
	if why := ambiguity(checked); why != "" {
		return e, invalid("the endpoint %.100q has %s; write its path plainly, without a query", text, why)
	}
	decoded, _ := url.PathUnescape(pattern) // it is unambiguous
	e.path = normalized((&url.URL{Path: decoded, RawPath: pattern}).EscapedPath())
	e.loose = folded(pattern, !e.isPrefix)
	return e, nil
}

func sameMethod(rule, method string) bool {
	return rule == "" || rule == method || rule == http.MethodGet && method == http.MethodHead
}

func (e endpoint) allows(method, path string) bool {
	return sameMethod(e.method, method) && (path == e.path || e.isPrefix && strings.HasPrefix(path, e.path))
}

// blocks takes a folded path, and a directory for the same with and without its slash.
func (e endpoint) blocks(method, path string) bool {
	path = strings.TrimSuffix(path, "/")
	return sameMethod(e.method, method) && (path == strings.TrimSuffix(e.loose, "/") || e.isPrefix && strings.HasPrefix(path, e.loose))
}

// rules are the parts of a policy that judge a request.
type rules struct {
	methods          []string
	allowed, blocked []endpoint
}

func (p Policy) rules() (r rules, _ error) {
	r.methods = p.Methods
	for i, text := range slices.Concat(p.Allowed, p.Blocked) {
		e, err := parseEndpoint(text)
		switch {
		case err != nil:
			return r, err
		case i < len(p.Allowed):
			r.allowed = append(r.allowed, e)
		default:
			r.blocked = append(r.blocked, e)
		}
	}
	return r, nil
}

// ask is what rules know of a request.
type ask struct {
	method string
	// path is escaped, and starts below the base URL if there is one.
	path    string
	hasBase bool
	// override names a header or parameter by which a server may take another method or path.
	override string
}

// refusal says why a request does not get a credential.
type refusal struct {
	code, reason string
	// unlisted says that the request is only not among those allowed.
	unlisted bool
}

// takesCredential is false for the methods that echo a request, or open a tunnel.
func takesCredential(method string) bool {
	return validMethod.MatchString(method) && !slices.Contains([]string{http.MethodTrace, "TRACK", http.MethodConnect}, method)
}

// judge returns nil if the request may have the credential.
func (r rules) judge(a ask) *refusal {
	if !takesCredential(a.method) {
		return &refusal{code: "method_refused", reason: fmt.Sprintf("the method %.32q never gets a credential", a.method)}
	}
	byPath := a.hasBase || len(r.allowed)+len(r.blocked) > 0
	if a.override != "" && (byPath || len(r.methods) > 0) {
		return &refusal{code: "override_refused", reason: a.override + " could change the method or the path; send the request plainly"}
	}
	if byPath {
		if why := ambiguity(a.path); why != "" {
			return &refusal{code: "path_ambiguous", reason: "the path has " + why + ", which servers read in different ways"}
		}
		loose := folded(a.path, true)
		if i := slices.IndexFunc(r.blocked, func(e endpoint) bool { return e.blocks(a.method, loose) }); i >= 0 {
			return &refusal{code: "endpoint_blocked", reason: fmt.Sprintf("its policy blocks %+q", r.blocked[i].text)}
		}
	}
	if len(r.methods) > 0 && !slices.ContainsFunc(r.methods, func(m string) bool { return sameMethod(m, a.method) }) {
		return &refusal{code: "method_not_allowed", reason: "its policy does not allow the method " + a.method, unlisted: true}
	}
	if path := normalized(a.path); len(r.allowed) > 0 && !slices.ContainsFunc(r.allowed, func(e endpoint) bool { return e.allows(a.method, path) }) {
		return &refusal{code: "endpoint_not_allowed", reason: "its policy does not allow this endpoint", unlisted: true}
	}
	return nil
}

var overrideHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Forwarded-Method", "X-Original-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url", "X-Forwarded-Uri", "X-Forwarded-Prefix", "X-Envoy-Original-Path",
}

// asCGI names a header as do the servers that take an underscore for a hyphen.
func asCGI(name string) string { return http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-")) }

func overrideIn(r *http.Request) string {
	for name := range r.Header {
		if slices.Contains(overrideHeaders, asCGI(name)) {
			return "the header " + asCGI(name)
		}
	}
	for _, pair := range strings.FieldsFunc(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		// PHP reads .method as _method, and Google's servers have $httpMethod.
		switch name := strings.ToLower(strings.TrimSpace(parameterName(pair))); name {
		case "_method", ".method", "$httpmethod", "x-http-method-override":
			return "the parameter " + name
		}
	}
	return ""
}

func parameterName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	if decoded, err := url.QueryUnescape(name); err == nil {
		return decoded
	}
	return name
}
