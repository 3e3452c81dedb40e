package mcp

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestATokenHasABoundedLoad(t *testing.T) {
	h := newHandler()
	post := func(token, body string) int {
		r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, Path, strings.NewReader(body))
		r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"*/*"}}
		w := httptest.NewRecorder()
		h.ServeHTTP(w, r)
		return w.Code
	}
	const note = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	waiting := &load{loads: &h.loads, token: "good"}
	check(t, waiting.add(maxLoad-1))
	want(t, post("good", note+strings.Repeat(" ", bytesPerCall)), http.StatusTooManyRequests)
	want(t, post("good", "["+note+","+note+"]"), http.StatusTooManyRequests)
	want(t, post("good", note), http.StatusAccepted)

	check(t, waiting.add(1))
	want(t, post("good", note), http.StatusTooManyRequests)
	want(t, post("good-too", note), http.StatusAccepted)

	waiting.release()
	want(t, post("good", note+strings.Repeat(" ", maxBody-len(note))), http.StatusAccepted)
	want(t, h.loads.byToken, map[string]int{})
}
