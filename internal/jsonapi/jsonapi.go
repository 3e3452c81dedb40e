// Package jsonapi reads the bodies and query strings of HTTP APIs, and writes their
// answers. Bad input is a fault that names the field.
package jsonapi

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// MaxBody is the most bytes that Read takes.
const MaxBody = 1 << 20

var (
	// ErrBodyCut is a body that ended early.
	ErrBodyCut  = fault.New(fault.Invalid, "the request's body was cut short")
	errTooLarge = fault.New(fault.TooLarge, "the request's body is over the limit of %d bytes", MaxBody)
)

// Write answers with a status and v.
func Write(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Del("Content-Length") // of a download that failed before its first byte
	w.WriteHeader(status)
	_ = NewEncoder(w).Encode(v) // fails only if the client has left
}

// NewEncoder leaves HTML's characters as they are.
func NewEncoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// Convert maps a list, and never returns nil, which would be encoded as null.
func Convert[From, To any](list []From, f func(From) To) []To {
	converted := make([]To, len(list))
	for i, v := range list {
		converted[i] = f(v)
	}
	return converted
}

// Read decodes a request's body into v, as Decode does.
func Read(r *http.Request, v any) error {
	if r.ContentLength > MaxBody {
		return errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(r.Body, MaxBody+1))
	if err != nil {
		return ErrBodyCut
	}
	if len(data) > MaxBody {
		return errTooLarge
	}
	return Decode(data, v)
}

// Decode leaves v as it is if data is empty, and ignores unknown fields, since SDKs
// send some that mean nothing here.
func Decode(data []byte, v any) error {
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
