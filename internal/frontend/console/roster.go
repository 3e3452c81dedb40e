package console

import (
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
