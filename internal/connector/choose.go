package connector

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// refusedHeader tells a guest why a request went on without a credential.
const refusedHeader = "Roost-Connector-Refused"

// choice is a connector that could serve a request.
type choice struct {
	*entry
	site site
	ask  ask
}

// serveHost answers a request to a host of a connector, or of the machine's headers.
func (s *session) serveHost(w http.ResponseWriter, r *http.Request) {
	to := address{s.Host, s.Port}
	if !s.TLS {
		s.refuse(w, r, nil, http.StatusBadRequest, "plain_http", "this port speaks HTTPS; use https://"+to.String())
		return
	}
	// A server that hosts many names would hand the credential to the one in Host.
	if named, ok := parseAddress(r.Host); !ok || named.host != to.host || named.port != to.port && strings.Contains(r.Host, ":") {
		s.refuse(w, r, nil, http.StatusMisdirectedRequest, "wrong_host", "this connection is for "+to.String()+", and the request names another host")
		return
	}
	path := r.URL.EscapedPath()
	if !strings.HasPrefix(path, "/") {
		s.refuse(w, r, nil, http.StatusBadRequest, "no_path", "the request needs a path that starts with a slash")
		return
	}
	// This comes first, so that the connectors judge the request as it will be sent.
	added, err := s.addHeaders(r, to)
	if err != nil {
		s.withoutHeaders(w, r, err)
		return
	}
	choices := s.choices(r, to, path)
	placeholder, own := presented(r, choices)
	if len(choices) == 0 || own && placeholder == "" {
		s.forward(w, r, trip{to: to, path: path, added: added})
		return
	}
	rank := func(c choice) int {
		if c.Name == placeholder {
			return -maxTextBytes * 4
		}
		return -len(c.site.base)
	}
	slices.SortStableFunc(choices, func(a, b choice) int { return cmp.Compare(rank(a), rank(b)) })
	var refuser choice
	var why *refusal
	for _, c := range choices {
		refused := c.rules.judge(c.ask)
		if refused == nil {
			s.forward(w, r, trip{to: to, path: path, added: added, choice: &c})
			return
		}
		if why == nil || why.unlisted && !refused.unlisted {
			refuser, why = c, refused
		}
	}
	if placeholder != "" || !why.unlisted {
		s.refuseFor(w, r, refuser.entry, why)
		return
	}
	// It may be for something public, which the machine could reach without connectors.
	s.record(r, refuser.entry, why.code, 0)
	s.forward(w, r, trip{to: to, path: path, added: added, note: fmt.Sprintf("%s: %s", refuser.Name, why.reason)})
}

// choices returns the machine's connectors that cover a request, in order of name.
func (g *guest) choices(r *http.Request, to address, path string) (found []choice) {
	override := overrideIn(r)
	for _, e := range g.admitting(func(s site) bool { return s.address == to }) {
		for _, s := range e.places {
			if rest, ok := s.below(path); ok && s.address == to {
				found = append(found, choice{e, s, ask{r.Method, rest, s.base != "", override}})
			}
		}
	}
	return found
}

// presented looks where credentials go. It returns the name in a placeholder, and
// whether anything else is there.
func presented(r *http.Request, choices []choice) (placeholder string, own bool) {
	values := []string{authorization(r)}
	for _, c := range choices {
		switch a := c.site.auth; a.Method {
		case InHeader, InCustomHeader:
			if a.Name != bearer.Name {
				values = append(values, r.Header.Get(a.Name))
			}
		case InQuery:
			query, _ := url.ParseQuery(r.URL.RawQuery) // what is well formed
			values = append(values, query.Get(a.Name))
		case InPath:
			values = append(values, c.Placeholder())
		}
	}
	for _, value := range values {
		if _, name, ok := strings.Cut(value, placeholderMark); ok {
			name, _, _ = strings.Cut(name, ":")
			placeholder = cmp.Or(name, placeholderMark)
		} else if value != "" {
			own = true
		}
	}
	return placeholder, own
}

// authorization returns what follows the scheme in that header, decoded if it is Basic.
func authorization(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return strings.Trim(user+":"+password, ":")
	}
	value := r.Header.Get("Authorization")
	if strings.EqualFold(value, bearer.Prefix) { // from a variable that is not set
		return ""
	}
	return value
}
