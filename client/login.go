package client

import (
	"context"
	"errors"
	"net/http"
	"time"
)

// LoginOptions describes the program that asks for a token.
type LoginOptions struct {
	// Device names this computer, on the page that asks for approval and in the
	// token's name.
	Device string `json:"device,omitempty"`
	// Org is the organization wanted. Without it, the user chooses.
	Org string `json:"organization,omitempty"`
}

// PendingLogin waits for its user to open URL and type Code.
type PendingLogin struct {
	URL  string `json:"url"`
	Code string `json:"code"`
	// Secret collects the token. Show it to nobody.
	Secret    string    `json:"secret"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Login is the token that a user has approved.
type Login struct {
	Token     string    `json:"token"`
	Org       string    `json:"organization"`
	ExpiresAt time.Time `json:"expires_at"`
}

// StartLogin asks for a token by single sign-on. It needs no token. A server with
// no single sign-on answers [ErrConflict].
func (c *Client) StartLogin(ctx context.Context, options LoginOptions) (PendingLogin, error) {
	return fetch[PendingLogin](ctx, c, request{method: http.MethodPost, path: "/v1/login", json: options})
}

// AwaitLogin returns once the user has answered. It gives [ErrGone] when the code
// has expired, and bears with a broken connection as long as a command does.
func (c *Client) AwaitLogin(ctx context.Context, pending PendingLogin) (Login, error) {
	body := struct {
		Secret string `json:"secret"`
	}{pending.Secret}
	for heard := time.Now(); ; {
		login, err := fetch[Login](ctx, c, request{method: http.MethodPost, path: "/v1/login/token", json: body})
		e, answered := errors.AsType[*Error](err)
		switch {
		case err == nil && login.Token != "":
			return login, nil
		case err == nil:
			heard = time.Now()
		case answered && e.StatusCode <= http.StatusInternalServerError, time.Since(heard) > c.reconnect:
			return Login{}, err
		}
		select {
		case <-ctx.Done():
			return Login{}, ctx.Err()
		case <-time.After(time.Second):
		}
	}
}
