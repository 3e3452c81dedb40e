package sprites

import (
	"net/http"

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
