package e2b

import (
	"encoding/base64"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/jsonapi"
)

// pageSize is the default and the most.
const pageSize = 100

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// unlessFalse reads a field that is true by default.
func unlessFalse(field *bool) bool { return field == nil || *field }

// page returns the part of a list that limit and nextToken ask for, and puts the token of
// the next part in the answer's header. Each item has a key of its own, and the list is in
// the order of those, rising or falling. So no item is missed or repeated when others come
// and go between pages. Check p.Err afterwards.
func page[T any](w http.ResponseWriter, p *jsonapi.Params, list []T, falling bool, key func(T) string) []T {
	limit, last := parsePage(p)
	if last != "" {
		list = slices.DeleteFunc(slices.Clone(list), func(item T) bool {
			k := key(item)
			return k == last || (k > last) == falling
		})
	}
	if len(list) > limit && p.Err == nil {
		list = list[:limit]
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(afterMark+key(list[limit-1]))))
	}
	return list
}

// parsePage returns the size of the page, and the key of the item before it or "".
func parsePage(p *jsonapi.Params) (limit int, last string) {
	if limit = int(p.Count("limit", math.MaxInt32)); limit == 0 || limit > pageSize {
		limit = pageSize
	}
	token := p.Get("nextToken")
	text, err := base64.RawURLEncoding.DecodeString(token)
	last, ok := strings.CutPrefix(string(text), afterMark)
	if token != "" && (err != nil || !ok) {
		p.Fail("nextToken must be the X-Next-Token of an earlier page")
	}
	return limit, last
}

// afterMark begins a page's token.
const afterMark = "after:"
