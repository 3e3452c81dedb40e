package traffic

import "net/http"

const (
	askedMethod  = "Access-Control-Request-Method"
	askedHeaders = "Access-Control-Request-Headers"
)

func isPreflight(r *http.Request) bool {
	return r.Method == http.MethodOptions && r.Header.Get(askedMethod) != ""
}

// setBrowserHeaders lets a page of any origin use the SDK. That gives it nothing but what
// its own token does, since no cookie counts here. They also keep a browser from running
// an answer, which may be a guest's, as a page of the console's origin.
func setBrowserHeaders(h http.Header, r *http.Request) {
	h.Set("Access-Control-Allow-Origin", "*")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	h.Set("Cache-Control", "no-store") // one URL stands for every sandbox
	if !isPreflight(r) {
		h.Set("Access-Control-Expose-Headers", "*")
		return
	}
	h.Set("Access-Control-Allow-Methods", "GET, HEAD, POST, DELETE")
	h.Set("Access-Control-Max-Age", "7200")
	h["Access-Control-Allow-Headers"] = r.Header.Values(askedHeaders) // * would not cover Authorization
}
