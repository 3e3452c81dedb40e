// Package e2b serves the control plane of E2B's API, in both generations of its routes.
// docs/e2b.md says where it differs from E2B's own.
//
// Statuses and keys are exact, since the Python SDK parses a body only for the status
// that it expects, and fails on a key that is missing.
package e2b

import (
	"cmp"
	"log/slog"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/catalog/template"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/metrics"
	"github.com/roostvm/roost/internal/sandbox"
)

// Config is what the API serves.
type Config struct {
	Sandboxes *sandbox.Service
	Machines  *machine.Manager
	Guard     guard.Guard
	Router    *forward.Router
	Templates *template.Service
	Tokens    *auth.Tokens
	Journal   *journal.Journal
	Metrics   *metrics.Metrics // may be nil
	// Connectors holds the secrets.
	Connectors *connector.Service
	// Domain is what the machines' hosts are under, with its port unless that is the usual one.
	Domain string
	Log    *slog.Logger // nil means slog.Default
}

type api struct{ Config }

// request is an HTTP request that has been admitted.
type request struct {
	*http.Request
	principal auth.Principal
	// sandbox is the one in the path, if the route has {sandbox}.
	sandbox sandbox.Sandbox
	trail   trail
}

// handler returns an error only if it has not begun its response.
type handler func(w http.ResponseWriter, r request) error

type route struct {
	// pattern is as ServeMux takes it, with a method. The action is authorized on the
	// sandbox that {sandbox} names, or else on the organization.
	pattern string
	action  auth.Action
	// operation names it in the audit log.
	operation string
	handle    handler
	// place, if set, has another node of a cluster answer, as forward.Router.To does. A route with
	// {sandbox} or {volume} goes to that one's node, and any other needs only the database.
	place handler
	// admit, if set, finds the caller by another credential than the API key.
	admit func(*http.Request) (auth.Principal, error)
	// namedCodes gives errors a word as their code, in place of the status.
	namedCodes bool
	// inside is for a GET that reads what users have stored, which is audited as a change is.
	inside bool
}

func (a *api) routes() []route {
	return slices.Concat(
		a.sandboxRoutes(),
		a.volumeRoutes(),
		a.networkRoutes(),
		a.secretRoutes(),
		a.templateRoutes(),
		a.snapshotRoutes(),
	)
}

// Handler serves the API.
type Handler struct {
	mux     *http.ServeMux
	missing http.Handler
	// roots are how the paths of its routes begin.
	roots map[string]bool
}

// New returns the API's handler. It must sit at the root of its host.
func New(config Config) *Handler {
	config.Log = cmp.Or(config.Log, slog.Default())
	a, h := &api{config}, &Handler{mux: http.NewServeMux(), roots: map[string]bool{}}
	for _, rt := range a.routes() {
		_, path, _ := strings.Cut(rt.pattern, " ")
		h.mux.Handle(rt.pattern, a.serve(rt))
		h.roots[rootOf(path)] = true
	}
	h.missing = http.HandlerFunc(a.noRoute)
	return h
}

// rootOf returns a path's first segment, with the version before it if there is one.
func rootOf(path string) string {
	first, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if len(first) == 2 && first[0] == 'v' {
		second, _, _ := strings.Cut(rest, "/")
		return first + "/" + second
	}
	return first
}

// Before returns a handler that gives next whatever is not under one of the API's paths.
func (h *Handler) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !h.roots[rootOf(r.URL.Path)] {
			next.ServeHTTP(w, r)
			return
		}
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		// The mux would redirect, and /sandboxes//pause would name a sandbox called pause.
		if _, pattern := h.mux.Handler(r); pattern == "" || r.URL.EscapedPath() != path.Clean(r.URL.EscapedPath()) {
			h.missing.ServeHTTP(w, r)
		} else {
			h.mux.ServeHTTP(w, r)
		}
	})
}

func (a *api) noRoute(w http.ResponseWriter, r *http.Request) {
	_, err := a.byKey(r)
	if err == nil {
		err = fault.New(fault.NotFound, "this server has no route %.20s %.200q; docs/e2b.md lists what roost has of E2B's API", r.Method, r.URL.Path)
	}
	a.explain(r, err).write(w, false)
}
