package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Webhook is an endpoint that gets an organization's events, and how that goes.
type Webhook struct {
	Name string `json:"name"`
	// Origin is the URL's scheme and host. The server shows no more of it.
	Origin string `json:"origin"`
	// Types is empty for all.
	Types   []string  `json:"types"`
	Created time.Time `json:"created_at"`
	// Secret signs the deliveries. Only [Client.CreateWebhook] returns it.
	Secret string `json:"secret,omitempty"`

	// Position is the id of the last event that is done with, and Behind how many of
	// any type have come since.
	Position  int64 `json:"position"`
	Behind    int64 `json:"behind"`
	Delivered int64 `json:"delivered"`
	// Abandoned counts the events that were given up.
	Abandoned int64 `json:"abandoned"`
	// Failures counts the attempts since the last that succeeded.
	Failures    int64     `json:"failures"`
	LastSuccess time.Time `json:"last_success_at,omitzero"`
	LastFailure time.Time `json:"last_failure_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
}

// WebhookOptions describes a new webhook.
type WebhookOptions struct {
	URL string `json:"url"`
	// Types are types of event, or first words such as "machine". None means all.
	Types []string `json:"types,omitempty"`
}

// WebhookTest is how a ping went.
type WebhookTest struct {
	OK bool `json:"ok"`
	// Status is 0 if the endpoint gave no answer.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
}

// CreateWebhook has the organization's events posted to a URL from now on.
func (c *Client) CreateWebhook(ctx context.Context, name string, options WebhookOptions) (Webhook, error) {
	body := struct {
		Name string `json:"name"`
		WebhookOptions
	}{name, options}
	return fetch[Webhook](ctx, c, request{method: http.MethodPost, path: "/v1/webhooks", json: body})
}

// Webhooks returns the organization's webhooks, in order of name.
func (c *Client) Webhooks(ctx context.Context) ([]Webhook, error) {
	type answer struct {
		Webhooks []Webhook `json:"webhooks"`
	}
	a, err := fetch[answer](ctx, c, request{method: http.MethodGet, path: "/v1/webhooks"})
	return a.Webhooks, err
}

// DeleteWebhook deletes a webhook. It gets none of the events that it still lacks.
func (c *Client) DeleteWebhook(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: "/v1/webhooks/" + url.PathEscape(name)})
}

// TestWebhook has the server send a signed ping. An endpoint's failure is in the
// result, and is no error.
func (c *Client) TestWebhook(ctx context.Context, name string) (WebhookTest, error) {
	return fetch[WebhookTest](ctx, c, request{method: http.MethodPost, path: "/v1/webhooks/" + url.PathEscape(name) + "/test"})
}
