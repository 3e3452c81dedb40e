package console

import (
	"net/http"

	"github.com/roostvm/roost/internal/fault"
)

const (
	// wantHeader marks a request of the console's script. Its value is wantsPage, or
	// anything else for a part of a page or an action.
	wantHeader = "Roost-Console"
	wantsPage  = "page"
)

// policy lets no script run but the console's own files. xterm.js writes style elements.
const policy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; " +
	"connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

func protect(h http.Header) {
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
}

// scripted lets through the requests of the console's script. A browser that navigates
// gets the document that starts the script, and other origins get nothing else.
func scripted(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		fromScript := r.Header.Get(wantHeader) != "" || r.isSocket()
		switch {
		case !fromScript && (r.Method == http.MethodGet || r.Method == http.MethodHead):
			return show(w, r, document())
		case !fromScript || !isSameOrigin(r.Request):
			return fault.New(fault.Forbidden, "the console answers only its own pages")
		}
		w.Header().Set("Roost-Assets", assets().version)
		return h(w, r)
	}
}

// isSameOrigin holds a GET, and so a WebSocket, to the rule for requests that change things.
func isSameOrigin(r *http.Request) bool {
	unsafe := *r
	unsafe.Method = http.MethodPost
	return new(http.CrossOriginProtection).Check(&unsafe) == nil
}
