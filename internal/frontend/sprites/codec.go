package sprites

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

const ndjson = "application/x-ndjson"

// writeLines answers with a stream of JSON lines. Callers do their work first,
// so that a failure gets a real status instead of a line after a 200.
func writeLines[T any](w http.ResponseWriter, lines ...T) {
	w.Header().Set("Content-Type", ndjson)
	for _, line := range lines {
		_ = jsonapi.NewEncoder(w).Encode(line) // fails only if the client has left
	}
}

// progressPatience is how long a client may leave a line unread. One that takes
// longer gets no more, so that it cannot hold up work that others wait for.
const progressPatience = time.Minute

// sendProgress sends one line of long work at once. A failure means that the client has left.
func sendProgress(w http.ResponseWriter, line any) {
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(progressPatience))
	writeLines(w, line)
	_ = control.Flush()
	_ = control.SetWriteDeadline(time.Time{})
}

// lineFailure is set in the line that ends a stream with an error.
type lineFailure struct {
	Error string `json:"error,omitempty"`
	Code  string `json:"code,omitempty"`
	// Status is what the error would have had as a response.
	Status int `json:"status,omitempty"`
}

func (f failure) inLine() lineFailure {
	return lineFailure{Error: f.Message, Code: f.Error, Status: f.status}
}

// orEmpty keeps a list from being encoded as null, which breaks the SDKs.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// readJSON is jsonapi.Read, and shows the body to the audit log.
func readJSON(r request, v any) error {
	if err := jsonapi.Read(r.Request, v); err != nil {
		return err
	}
	noteBody(r.Context(), v)
	return nil
}

// readExactJSON is readJSON for a body in which a misspelt limit must not pass for none.
func readExactJSON(r request, v any) error {
	var raw json.RawMessage
	if err := readJSON(r, &raw); err != nil || raw == nil {
		return err
	}
	return decodeExactly(raw, v, "the body", "docs/openapi.yaml")
}

// decodeExactly is jsonapi.Decode, and then refuses a field that v lacks. The refusal calls
// the data what, and says that doc lists the fields.
func decodeExactly(data []byte, v any, what, doc string) error {
	if err := jsonapi.Decode(data, v); err != nil {
		return err
	}
	exact := json.NewDecoder(bytes.NewReader(data))
	exact.DisallowUnknownFields()
	if err := exact.Decode(v); err != nil {
		return fault.New(fault.Invalid, "%s has an %.100s; %s lists the fields", what, strings.TrimPrefix(err.Error(), "json: "), doc)
	}
	return nil
}
