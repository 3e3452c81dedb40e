package server

import (
	"context"
	"log/slog"
	"net/url"

	"github.com/roostvm/roost/internal/auth"
	endpoints "github.com/roostvm/roost/internal/frontend/oauth"
	"github.com/roostvm/roost/internal/oauth"
)

// authorizer is what lets MCP clients in by a person's consent.
type authorizer struct {
	*oauth.Service
	endpoints *endpoints.Handler
	tokens    *auth.Tokens
}

// openOAuth needs the result to be closed.
func openOAuth(ctx context.Context, n *node, u *urls, log *slog.Logger) (*authorizer, error) {
	own, err := url.Parse(u.Site.OwnURL())
	if err != nil {
		return nil, err
	}
	service, err := oauth.Open(ctx, oauth.Config{
		Site: oauth.Site{Own: own, BehindProxy: u.BehindProxy}, Tokens: n.tokens, Store: n.store, Secrets: n.secrets, Journal: n.journal, Log: log,
	})
	if err != nil {
		return nil, err
	}
	return &authorizer{service, endpoints.New(endpoints.Config{Service: service, Source: u.SignIn.Service.Source, Log: log}), n.tokens}, nil
}

// In completes mcp.Tokens, so that /mcp takes access tokens too.
func (a *authorizer) In(p auth.Principal, org string) (auth.Principal, error) {
	return a.tokens.In(p, org)
}
