package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// SignInLink signs one browser in to the web console, once.
type SignInLink struct {
	// Link holds a secret that is worth the client's token until it is used or expires.
	Link    string    `json:"link"`
	Expires time.Time `json:"expires_at"`
}

// SignInLinkOptions describes a new sign-in link.
type SignInLinkOptions struct {
	// Machine is the one whose page it leads to. Without it, it leads to the list.
	Machine string `json:"machine,omitempty"`
}

// CreateSignInLink returns a link that signs a browser in with the rights of the
// client's token. It lasts for some minutes.
func (c *Client) CreateSignInLink(ctx context.Context, options SignInLinkOptions) (SignInLink, error) {
	return fetch[SignInLink](ctx, c, request{method: http.MethodPost, path: "/v1/sign-in-links", json: options})
}

// ShellLink gives whoever has it shells in one machine, in a browser, for a time.
type ShellLink struct {
	ID string `json:"id"`
	// Link holds the secret. Only [Machine.CreateShellLink] returns it.
	Link string `json:"link,omitempty"`
	// Creator is a user's address, or the name of a token that has no user.
	Creator string    `json:"created_by"`
	Created time.Time `json:"created_at"`
	Expires time.Time `json:"expires_at"`
}

// ShellLinkOptions describes a new shell link.
type ShellLinkOptions struct {
	// Duration is at most a week. The default is an hour, or what is left of the client's token.
	Duration time.Duration
}

// CreateShellLink makes a link that ends with the client's token, if it has not expired
// by then. It does not wake the machine.
func (m *Machine) CreateShellLink(ctx context.Context, options ShellLinkOptions) (ShellLink, error) {
	var body struct {
		Duration string `json:"duration,omitempty"`
	}
	if options.Duration != 0 {
		body.Duration = options.Duration.String()
	}
	return fetch[ShellLink](ctx, m.client, request{method: http.MethodPost, path: m.path("/shell-links"), json: body})
}

// ShellLinks returns the machine's shell links that are in force, oldest first.
func (m *Machine) ShellLinks(ctx context.Context) ([]ShellLink, error) {
	type answer struct {
		Links []ShellLink `json:"shell_links"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/shell-links")})
	return a.Links, err
}

// RevokeShellLink ends a shell link, and hangs up its shells.
func (m *Machine) RevokeShellLink(ctx context.Context, id string) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.path("/shell-links/" + url.PathEscape(id))})
}
