// Package oauth serves the endpoints by which an MCP client finds the authorization
// server, registers, and gets tokens. None takes a cookie. The consent page is the
// console's, and docs/oauth.md describes both.
package oauth

import (
	"cmp"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/oauth"
)

// These bound what a stranger can make the server read.
const (
	maxBody     = 32 << 10
	bodyTimeout = 30 * time.Second
)

// Config is what a Handler serves.
type Config struct {
	Service *oauth.Service
	// Source returns the address that a request came from.
	Source func(*http.Request) netip.Addr
	Log    *slog.Logger // nil means slog.Default
}

// endpoint answers a request that came to an issuer.
type endpoint func(w http.ResponseWriter, r *http.Request, issuer string) error

// Handler serves the endpoints.
type Handler struct {
	config Config
	// routes is by the patterns that auth lists as open. Each path has one method.
	routes map[string]endpoint
}

// New returns a Handler.
func New(config Config) *Handler {
	config.Log = cmp.Or(config.Log, slog.Default())
	h := &Handler{config: config}
	h.routes = map[string]endpoint{
		auth.OpenResourceMetadata:    describeResource,
		auth.OpenMCPResourceMetadata: describeResource,
		auth.OpenIssuerMetadata:      describeIssuer,
		auth.OpenRegister:            h.register,
		auth.OpenAuthorize:           h.authorize,
		auth.OpenToken:               h.token,
		auth.OpenRevoke:              h.revoke,
	}
	return h
}

func pathOf(pattern string) string { return pattern[strings.IndexByte(pattern, '/'):] }

// Before returns a handler that gives next all that is for no endpoint.
func (h *Handler) Before(next http.Handler) http.Handler {
	byPath := map[string]string{}
	for pattern := range h.routes {
		byPath[pathOf(pattern)] = pattern
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if pattern, ok := byPath[strings.TrimSuffix(r.URL.Path, "/")]; ok {
			h.serve(w, r, pattern)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request, pattern string) {
	w.Header().Set("Cache-Control", "no-store") // each answer holds a secret, or depends on the Host
	w.Header().Set("Pragma", "no-cache")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if method, _, _ := strings.Cut(pattern, " "); r.Method != method {
		w.Header().Set("Allow", method)
		writeJSON(w, http.StatusMethodNotAllowed, oauth.Refuse(oauth.InvalidRequest, "this endpoint takes only %s", method))
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // every real connection can
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	issuer, err := h.config.Service.Site().IssuerOf(r)
	if err == nil {
		err = h.routes[pattern](w, r, issuer)
	}
	if err != nil {
		h.refuse(w, r, err)
	}
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refusal, ok := errors.AsType[*oauth.Error](err)
	switch {
	case ok && refusal.Code == oauth.InvalidClient:
		w.Header().Set("WWW-Authenticate", `Basic realm="roost"`)
		writeJSON(w, http.StatusUnauthorized, refusal)
	case ok:
		writeJSON(w, http.StatusBadRequest, refusal)
	case fault.KindOf(err) == fault.NotFound:
		writeJSON(w, http.StatusNotFound, oauth.Refuse(oauth.InvalidRequest, "%s", err))
	default:
		h.config.Log.Error("OAuth request failed", "path", r.URL.Path, "error", err)
		writeJSON(w, http.StatusInternalServerError, oauth.Refuse(oauth.ServerError, "the server has failed; its log says why"))
	}
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the client may be gone
}
