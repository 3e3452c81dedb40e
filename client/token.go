package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	tokensPath = "/v1/tokens"
	whoAmIPath = "/v1/whoami"
)

// Token describes a token, with what it may do now.
type Token struct {
	// Secret is set only by [Client.CreateToken].
	Secret string `json:"token,omitempty"`
	ID     string `json:"id"`
	Name   string `json:"name"`
	Org    string `json:"organization"`
	// UserID and Email are empty for a token that is nobody's.
	UserID   string `json:"user_id,omitempty"`
	Email    string `json:"email,omitempty"`
	Role     Role   `json:"role"`
	Operator bool   `json:"operator"`
	TokenLimits
	// AllActions says that the token is not limited by action.
	AllActions bool `json:"all_actions"`
	// MadeBy is the id of the token that made it, and that it ends with. A sign-in has
	// none, nor has a standalone token.
	MadeBy     string    `json:"made_by,omitempty"`
	Standalone bool      `json:"standalone"`
	Created    time.Time `json:"created_at"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
}

// TokenLimits narrows what a token's role allows. A zero field is no limit.
type TokenLimits struct {
	// Actions are words such as "read" and "exec". docs/teams.md lists them.
	Actions []string `json:"actions,omitempty"`
	// Prefix is how the names of its machines, volumes and templates start.
	Prefix string `json:"prefix,omitempty"`
	// Labels must all be on a machine, and are put on those that it makes.
	Labels []string `json:"labels,omitempty"`
	// MaxMachines counts forks too, and the machines of the tokens that it makes.
	MaxMachines int `json:"max_machines,omitempty"`
}

// TokenOptions describes a new token. It also has the limits of the one that makes it.
type TokenOptions struct {
	// Email makes it that member's. Without it, it is its maker's user's, or nobody's.
	Email string `json:"email,omitempty"`
	// Role is the highest that it can have. Without it, a user's token follows the
	// user's role, and any other is a member's.
	Role Role `json:"role,omitempty"`
	// Operator makes it as good as the admin token.
	Operator bool `json:"operator,omitempty"`
	// Standalone makes it the organization's: it has no user, and outlasts its maker.
	// It takes an admin.
	Standalone bool `json:"standalone,omitempty"`
	TokenLimits
	// Lifetime is how long it lasts. Zero means as long as its maker, or for a standalone
	// token until it is revoked.
	Lifetime time.Duration `json:"-"`
}

// CreateToken makes a token that can do no more than the client's own and, unless it
// is standalone, ends when that does.
func (c *Client) CreateToken(ctx context.Context, name string, options TokenOptions) (Token, error) {
	body := struct {
		Name      string `json:"name"`
		ExpiresIn string `json:"expires_in,omitempty"`
		TokenOptions
	}{Name: name, TokenOptions: options}
	if options.Lifetime != 0 {
		body.ExpiresIn = options.Lifetime.String()
	}
	return fetch[Token](ctx, c, request{method: http.MethodPost, path: tokensPath, json: body})
}

// Tokens returns the tokens in force that the client may revoke, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	list, err := fetch[struct{ Tokens []Token }](ctx, c, request{method: http.MethodGet, path: tokensPath})
	return list.Tokens, err
}

// TokenID returns the id that is part of a token's secret, and any other text as it is.
func TokenID(secret string) string {
	if parts := strings.Split(strings.TrimSpace(secret), "/"); len(parts) == 4 && parts[1] == "roost" {
		return parts[2]
	}
	return secret
}

// RevokeToken ends a token, those that it has made, and their open requests. It takes
// the id or the secret, and sends only the id.
func (c *Client) RevokeToken(ctx context.Context, id string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: tokensPath + "/" + url.PathEscape(TokenID(id))})
}

// RevokeOwnToken revokes the client's token, which any token but the admin token may do.
func (c *Client) RevokeOwnToken(ctx context.Context) error { return c.RevokeToken(ctx, "self") }

// WhoAmI describes the client's token.
func (c *Client) WhoAmI(ctx context.Context) (Token, error) {
	return fetch[Token](ctx, c, request{method: http.MethodGet, path: whoAmIPath})
}
