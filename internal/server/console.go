package server

import (
	"net/http"

	"github.com/roostvm/roost/internal/frontend/console"
	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/relay"
)

// consoleBefore serves the web console, and gives next every other request.
func consoleBefore(next http.Handler, api sprites.Config, relayed *relay.Relay, consents *authorizer, entry console.EntryConfig) http.Handler {
	return console.Before(next, console.Config{
		Relay: relayed, Machines: api.Machines, Tokens: api.Tokens, Grants: api.URLs.Grants,
		OAuth: consents.Service, Version: api.Version, Log: api.Log,
		Entry: entry,
	})
}
