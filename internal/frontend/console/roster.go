package console

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/frontend/console/ui"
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
	// page counts from 1.
	page, pages     int
	total, matching int
}

// newRoster takes the search and the page from the request. text is what a search looks at.
func newRoster[T any](r request, segment string, all []T, text func(T) []string) roster[T] {
	f := r.form()
	p := rosterPlace{path: r.path(segment), search: f.text("q"), total: len(all)}
	words := strings.Fields(strings.ToLower(p.search))
	rows := slices.DeleteFunc(slices.Clone(all), func(row T) bool {
		has := strings.ToLower(strings.Join(text(row), " "))
		return slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(has, word) })
	})
	p.matching = len(rows)
	p.pages = max(1, (p.matching+rosterPageSize-1)/rosterPageSize)
	p.page = min(max(f.count("page", "the page"), 1), p.pages)
	from, to := p.bounds()
	return roster[T]{p, rows[from:to]}
}

func (p rosterPlace) bounds() (from, to int) {
	return (p.page - 1) * rosterPageSize, min(p.page*rosterPageSize, p.matching)
}

func (p rosterPlace) shown() string {
	from, to := p.bounds()
	return fmt.Sprintf("%s–%s of %s", ui.Count(from+1), ui.Count(to), ui.Count(p.matching))
}

// pathOf is "" for a page that there is not.
func (p rosterPlace) pathOf(page int) string {
	if page < 1 || page > p.pages {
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
