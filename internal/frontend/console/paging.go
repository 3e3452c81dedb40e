package console

import (
	"fmt"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// paging says where a page is among the others.
type paging struct {
	// page counts from 1. An empty list has one page.
	page, pages int
	// matching counts the rows of all pages, and from and to bound this page's.
	matching, from, to int
}

// newPaging keeps page within those that so many rows make.
func newPaging(rows, size, page int) paging {
	p := paging{matching: rows, pages: max(1, (rows+size-1)/size)}
	p.page = min(max(page, 1), p.pages)
	p.from, p.to = (p.page-1)*size, min(p.page*size, rows)
	return p
}

// pageOf returns one page of rows.
func pageOf[T any](rows []T, size, page int) (paging, []T) {
	p := newPaging(len(rows), size, page)
	return p, rows[p.from:p.to]
}

func (p paging) has(page int) bool { return page >= 1 && page <= p.pages }

func (p paging) shown() string {
	return fmt.Sprintf("%s–%s of %s", ui.Count(p.from+1), ui.Count(p.to), ui.Count(p.matching))
}

// searchFor returns a test of whether each word of a search is in some of a row's texts.
func searchFor(search string) func(texts ...string) bool {
	words := strings.Fields(strings.ToLower(search))
	return func(texts ...string) bool {
		has := strings.ToLower(strings.Join(texts, " "))
		return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(has, word) })
	}
}
