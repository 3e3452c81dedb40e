package console

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strconv"
)

const rosterPageSize = 25

// roster is one page of the tokens, keys, members or connectors that match a search.
type roster[T any] struct {
	rosterPlace
	rows []T
}

// rosterPlace says where a roster's page is among the others.
type rosterPlace struct {
	path, search string
	total        int
	paging
}

// newRoster takes the search and the page from the request. text is what a search looks at.
func newRoster[T any](r request, segment string, all []T, text func(T) []string) roster[T] {
	f := r.form()
	p := rosterPlace{path: r.path(segment), search: f.text("q"), total: len(all)}
	matches := searchFor(p.search)
	rows := slices.DeleteFunc(slices.Clone(all), func(row T) bool { return !matches(text(row)...) })
	p.paging, rows = pageOf(rows, rosterPageSize, f.count("page", "the page"))
	return roster[T]{p, rows}
}

// pathOf is "" for a page that there is not.
func (p rosterPlace) pathOf(page int) string {
	if !p.has(page) {
		return ""
	}
	return withQuery(p.path, "q", p.search, "page", strconv.Itoa(page))
}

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
