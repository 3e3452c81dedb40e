package sprites

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

const (
	maxJSONBody = 1 << 20
	ndjson      = "application/x-ndjson"
)

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Del("Content-Length") // of a download that failed before its first byte
	w.WriteHeader(status)
	_ = newEncoder(w).Encode(v) // fails only if the client has left
}

// writeLines answers with a stream of JSON lines. Callers do their work first,
// so that a failure gets a real status instead of a line after a 200.
func writeLines[T any](w http.ResponseWriter, lines ...T) {
	w.Header().Set("Content-Type", ndjson)
	for _, line := range lines {
		_ = newEncoder(w).Encode(line) // fails only if the client has left
	}
}

func newEncoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// orEmpty keeps a list from being encoded as null, which breaks the SDKs.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// convert maps a list, and never returns nil.
func convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i, v := range list {
		converted[i] = f(v)
	}
	return converted
}

// readJSON decodes the request's body into v. An empty body leaves v as it is,
// and unknown fields are ignored, since the SDKs send some that mean nothing here.
func readJSON(r request, v any) error {
	tooLarge := fault.New(fault.TooLarge, "the request's body is over the limit of %d bytes", maxJSONBody)
	if r.ContentLength > maxJSONBody {
		return tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, maxJSONBody+1))
	if err != nil {
		return errBodyCut
	}
	if len(data) > maxJSONBody {
		return tooLarge
	}
	if err := decodeJSON(data, v); err != nil {
		return err
	}
	noteBody(r.Context(), v)
	return nil
}

var errBodyCut = fault.New(fault.Invalid, "the request's body was cut short")

func decodeJSON(data []byte, v any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	err := json.Unmarshal(data, v)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if e.Field == "" {
			return fault.New(fault.Invalid, "the body must be a JSON object")
		}
		return fault.New(fault.Invalid, "the field %.100q cannot hold the %.50s that was sent", fieldName(v, e.Field), e.Value)
	}
	if err != nil {
		return fault.New(fault.Invalid, "the body is not valid JSON: %v", err)
	}
	return nil
}

// fieldName leaves an embedded struct of v out of a field's path, since the JSON
// has no such name.
func fieldName(v any, path string) string {
	if t := reflect.TypeOf(v).Elem(); t.Kind() == reflect.Struct {
		first, rest, _ := strings.Cut(path, ".")
		if field, ok := t.FieldByName(first); ok && field.Anonymous {
			return rest
		}
	}
	return path
}

// params reads a query string. The first bad value is kept in err, so that a
// caller reads all it wants and checks once.
type params struct {
	url.Values
	err error
}

func parseParams(rawQuery string) *params {
	values, err := url.ParseQuery(rawQuery)
	p := &params{Values: values}
	if err != nil {
		// Going on without the bad part would run a command with an argument missing.
		p.fail("the query string is malformed: %v", err)
	}
	return p
}

func (p *params) fail(format string, args ...any) {
	if p.err == nil {
		p.err = fault.New(fault.Invalid, format, args...)
	}
}

func (p *params) flag(name string, fallback bool) bool {
	text := p.Get(name)
	if text == "" {
		return fallback
	}
	v, err := strconv.ParseBool(text)
	if err != nil {
		p.fail("%s must be true or false, not %.50q", name, text)
	}
	return v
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

func (p *params) duration(name string, fallback time.Duration) time.Duration {
	text := p.Get(name)
	if text == "" {
		return fallback
	}
	v, err := time.ParseDuration(text)
	if err != nil || v < 0 {
		p.fail("%s must be a duration such as 10s or 1m30s, not %.50q", name, text)
		return 0
	}
	return v
}
