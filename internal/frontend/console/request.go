package console

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/relay"
)

// request is an HTTP request and who sent it. Without a sign-in, visitor is zero.
type request struct {
	*http.Request
	visitor
	console *console
}

// visitor is someone who is signed in.
type visitor struct {
	// principal acts in the organization of the path, or else in the first of orgs.
	principal auth.Principal
	// api acts as caller, who is the principal.
	caller relay.Caller
	api    *client.Client
	// orgs are all in which the visitor can act.
	orgs []string
}

// path returns the path of a page in the request's organization.
func (r request) path(segments ...string) string { return pathIn(r.principal.Org, segments...) }

func pathIn(org string, segments ...string) string {
	path := root + "/" + org
	for _, segment := range segments {
		path += "/" + url.PathEscape(segment)
	}
	return path
}

// withQuery adds parameters to a path, as names and values in turn. It leaves out empty ones.
func withQuery(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Add(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	return path + "?" + query.Encode()
}

func (r request) may(action auth.Action) bool { return r.principal.May(action) }

// machine is the one that the path names.
func (r request) machine() *client.Machine { return r.api.Machine(r.PathValue("name")) }

func (r request) isSocket() bool { return strings.EqualFold(r.Header.Get("Upgrade"), "websocket") }

// pastSignIn is the context for a change that may end the visitor's own sign-in, which
// must not cut off the answer.
func (r request) pastSignIn() context.Context { return context.WithoutCancel(r.Context()) }

// addressBar returns the server's scheme and host as the browser has them, also behind a
// proxy. The visitor can choose them, so they are only for showing to that visitor.
func (r request) addressBar() *url.URL {
	if u, err := url.Parse(cmp.Or(r.Header.Get("Origin"), r.Referer())); err == nil && u.Host != "" {
		return &url.URL{Scheme: u.Scheme, Host: u.Host}
	}
	if r.TLS != nil {
		return &url.URL{Scheme: "https", Host: r.Host}
	}
	return &url.URL{Scheme: "http", Host: r.Host}
}
