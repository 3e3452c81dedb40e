package server

import (
	"context"
	"net/http"

	"github.com/roostvm/roost/internal/catalog/template"
	"github.com/roostvm/roost/internal/frontend/e2b"
	"github.com/roostvm/roost/internal/frontend/e2b/traffic"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/sandbox"
)

// serveE2B starts the sandboxes' clocks. before puts E2B's routes in front of a handler.
func serveE2B(ctx context.Context, n *node, u *urls, api sprites.Config) (before func(http.Handler) http.Handler, stop func(), _ error) {
	templates, err := template.Open(ctx, template.Config{Store: n.store, Machines: api.Machines, Catalog: api.Catalog, Guard: api.Guard, Log: api.Log})
	if err != nil {
		return nil, nil, err
	}
	api.Tokens.OnOrgDeleted(templates.ForgetOrg)
	sandboxes := sandbox.Open(sandbox.Config{Machines: api.Machines, Node: n.store.Node(), Guard: api.Guard, Tokens: api.Tokens, Secrets: n.secrets, Log: api.Log})
	u.ServeSandboxes(sandboxes)
	control := e2b.New(e2b.Config{
		Sandboxes: sandboxes,
		Machines:  api.Machines,
		Guard:     api.Guard,
		Router:    api.Router,
		Templates: templates,
		Tokens:    api.Tokens,
		Journal:   n.journal,
		Metrics:   api.Journal.Metrics,
		Domain:    u.Site.Authority(),
		Log:       api.Log,

		Connectors: n.connectors,
	})
	router := traffic.New(traffic.Config{
		Sandboxes: sandboxes,
		Journal:   n.journal,
		Nodes:     api.Router,
		Arguments: api.Journal.Arguments,
		Metrics:   api.Journal.Metrics,
		Stopping:  ctx,
		Log:       api.Log,
	})
	u.ServeSandboxPorts(router)
	before = func(next http.Handler) http.Handler { return router.Before(control.Before(next)) }
	return before, func() {
		sandboxes.Close()
		templates.Close()
	}, nil
}
