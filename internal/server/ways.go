package server

import (
	"context"
	"net/http"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/frontend/console"
	"github.com/roostvm/roost/internal/frontend/mcp"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/frontend/ssh/commands"
	"github.com/roostvm/roost/internal/relay"
	"github.com/roostvm/roost/internal/undo"
)

// serveWays starts the REST API and the ways in that work through it: SSH, MCP and the
// console. web answers every request that is not for a machine's URL.
func serveWays(ctx context.Context, s config.Settings, n *node, plain *listener, u *urls, api sprites.Config) (web http.Handler, stop func(), err error) {
	var started undo.Stack
	defer started.RunIfError(&err)
	atStop := func(f func()) { started.Push(func() error { f(); return nil }) }

	door, err := openSSH(s, plain, &api)
	if err != nil {
		return nil, nil, err
	}
	atStop(door.close)
	rest, relayed := sprites.New(api), relay.New(api.Log)
	relayed.Start(api.Router.Before(rest))
	atStop(relayed.Close)
	atStop(keepKeyUses(ctx, api))
	atStop(door.serve(api, (&commands.Runner{Tokens: api.Tokens, Relay: relayed, Log: api.Log}).Run))

	consents, err := openOAuth(ctx, n, u, api.Log)
	if err != nil {
		return nil, nil, err
	}
	atStop(consents.Close)
	entry, err := openEntry(ctx, n, u)
	if err != nil {
		return nil, nil, err
	}
	atStop(entry.Shells.Close)

	sandboxes, stopSandboxes, err := serveE2B(ctx, n, u, api)
	if err != nil {
		return nil, nil, err
	}
	atStop(stopSandboxes)

	pages := console.Before(rest, console.Config{
		Relay: relayed, Router: api.Router, Machines: api.Machines, Tokens: api.Tokens, Grants: api.URLs.Grants,
		OAuth: consents.Service, Entry: entry, Version: api.Version, Log: api.Log,
	})
	tools := mcp.New(mcp.Config{
		Tokens: consents, Challenge: consents.endpoints.Challenge, API: relayed.Client,
		Stopping: ctx.Done(), Version: api.Version, Log: api.Log,
	})
	web = sandboxes(tools.Before(consents.endpoints.Before(pages)))
	api.Router.Receive(u.Ingress.Before(web), rest)
	return web, func() { _ = started.Run() }, nil // no step fails
}
