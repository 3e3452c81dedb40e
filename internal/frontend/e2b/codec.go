package e2b

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

const (
	maxJSONBody = 1 << 20
	// pageSize is the default and the most.
	pageSize = 100
)

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Del("Content-Length") // of a download that failed before its first byte
	w.WriteHeader(status)
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	_ = e.Encode(v) // fails only if the client has left
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// convert maps a list, and never returns nil, which would be encoded as null.
func convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i, v := range list {
		converted[i] = f(v)
	}
	return converted
}

// readJSON decodes the request's body into v. An empty body leaves v as it is, and
// unknown fields are ignored, since the SDKs send some that mean nothing to a server.
func readJSON(r request, v any) error {
	data, err := io.ReadAll(io.LimitReader(r.Body, maxJSONBody+1))
	switch {
	case err != nil:
		return fault.New(fault.Invalid, "the request's body was cut short")
	case len(data) > maxJSONBody:
		return fault.New(fault.TooLarge, "the request's body is over the limit of %d bytes", maxJSONBody)
	case len(bytes.TrimSpace(data)) == 0:
		return nil
	}
	err = json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fault.New(fault.Invalid, "the body must be a JSON object")
		}
		return fault.New(fault.Invalid, "the field %.100q cannot hold the %.50s that was sent", e.Field, e.Value)
	} else if err != nil {
		return fault.New(fault.Invalid, "the body is not valid JSON: %v", err)
	}
	return nil
}

// unlessFalse reads a field that is true by default.
func unlessFalse(field *bool) bool { return field == nil || *field }

// params reads a query string. The first bad value is kept in err, so that a caller reads
// all it wants and checks once.
type params struct {
	url.Values
	err error
}

func parseParams(rawQuery string) *params {
	values, err := url.ParseQuery(rawQuery)
	p := &params{Values: values}
	if err != nil {
		p.fail("the query string is malformed: %v", err)
	}
	return p
}

func (p *params) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fault.New(fault.Invalid, format, args...)
	}
}

// count reads an integer from 0 to limit. It is 0 if absent.
func (p *params) count(name string, limit int64) int64 {
	text := p.Get(name)
	if text == "" {
		return 0
	}
	v, err := strconv.ParseInt(text, 10, 64)
	if err != nil || v < 0 || v > limit {
		p.fail("%s must be a whole number from 0 to %d, not %.50q", name, limit, text)
		return 0
	}
	return v
}

// list reads values that are repeated, or have commas between.
func (p *params) list(name string) []string {
	return strings.FieldsFunc(strings.Join(p.Values[name], ","), func(r rune) bool { return r == ',' })
}

// choice reads one of some words. It is the first if absent.
func (p *params) choice(name string, words ...string) string {
	text := p.Get(name)
	if text == "" {
		return words[0]
	} else if !slices.Contains(words, text) {
		p.fail("%s must be one of %q, not %.50q", name, words, text)
	}
	return text
}

// page returns the part of a list that limit and nextToken ask for, and puts the token of
// the next part in the answer's header. Each item has a key of its own, and the list is in
// the order of those, rising or falling. So no item is missed or repeated when others come
// and go between pages. Check p.err afterwards.
func page[T any](w http.ResponseWriter, p *params, list []T, falling bool, key func(T) string) []T {
	limit := int(p.count("limit", math.MaxInt32))
	if limit == 0 || limit > pageSize {
		limit = pageSize
	}
	if token := p.Get("nextToken"); token != "" {
		text, err := base64.RawURLEncoding.DecodeString(token)
		last, ok := bytes.CutPrefix(text, []byte(afterMark))
		if err != nil || !ok {
			p.fail("nextToken must be the X-Next-Token of an earlier page")
		}
		list = slices.DeleteFunc(slices.Clone(list), func(item T) bool {
			k := key(item)
			return k == string(last) || (k > string(last)) == falling
		})
	}
	if len(list) > limit && p.err == nil {
		list = list[:limit]
		w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(afterMark+key(list[limit-1]))))
	}
	return list
}

// afterMark begins a page's token.
const afterMark = "after:"
