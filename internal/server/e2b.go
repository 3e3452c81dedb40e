package server

import (
	"net/http"

	"github.com/roostvm/roost/internal/frontend/e2b"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/sandbox"
)

// serveE2B starts the sandboxes' clocks. before puts E2B's routes in front of a handler.
func serveE2B(n *node, u *urls, api sprites.Config) (before func(http.Handler) http.Handler, stop func()) {
	sandboxes := sandbox.Open(sandbox.Config{Machines: api.Machines, Guard: api.Guard, Tokens: api.Tokens, Secrets: n.secrets, Log: api.Log})
	control := e2b.New(e2b.Config{
		Sandboxes: sandboxes,
		Machines:  api.Machines,
		Guard:     api.Guard,
		Catalog:   api.Catalog,
		Tokens:    api.Tokens,
		Journal:   n.journal,
		Metrics:   api.Journal.Metrics,
		Domain:    u.Site.Authority(),
		Log:       api.Log,
	})
	return control.Before, sandboxes.Close
}
