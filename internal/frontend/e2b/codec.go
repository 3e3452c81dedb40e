package e2b

import (
	"bytes"
	"encoding/base64"
	"math"
	"net/http"
	"slices"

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
	limit := int(p.Count("limit", math.MaxInt32))
	if limit == 0 || limit > pageSize {
		limit = pageSize
	}
	if token := p.Get("nextToken"); token != "" {
		text, err := base64.RawURLEncoding.DecodeString(token)
		last, ok := bytes.CutPrefix(text, []byte(afterMark))
		if err != nil || !ok {
			p.Fail("nextToken must be the X-Next-Token of an earlier page")
		}
		list = slices.DeleteFunc(slices.Clone(list), func(item T) bool {
			k := key(item)
			return k == string(last) || (k > string(last)) == falling
		})
	}
	if len(list) > limit && p.Err == nil {
		list = list[:limit]
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(afterMark+key(list[limit-1]))))
	}
	return list
}

// afterMark begins a page's token.
const afterMark = "after:"
