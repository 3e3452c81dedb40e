package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const connectorsPath = "/v1/oauth/connections"

// Connector is a credential that the server adds to machines' requests. It never
// holds the secret.
type Connector struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Provider    string `json:"provider"`
	Description string `json:"description"`
	// Type is "api_key" or "oauth".
	Type string `json:"connection_type"`
	// Status is "pending" until an OAuth connector has a token, and otherwise "ready".
	Status  string `json:"status"`
	BaseURL string `json:"base_api_url"`
	ConnectorAuth
	// Hosts are all to which the credential goes.
	Hosts []string `json:"hosts"`
	// GatewayURL stands for BaseURL inside a machine.
	GatewayURL string `json:"gateway_base_url"`
	// Env names the variables in which admitted machines find Placeholder.
	Env         []string        `json:"env"`
	Placeholder string          `json:"placeholder"`
	Policy      ConnectorPolicy `json:"access_policy"`
	OAuth       *ConnectorOAuth `json:"oauth,omitempty"`
	Created     time.Time       `json:"created_at"`
	Updated     time.Time       `json:"updated_at"`
}

// ConnectorAuth says where in a request the credential goes. The zero value is the
// provider's place, or else "Authorization: Bearer".
type ConnectorAuth struct {
	// Method is "header", "custom_header", "basic", "query_param" or "url_path". It can
	// be left out where another field implies it.
	Method    string `json:"auth_method,omitempty"`
	Header    string `json:"auth_header_name,omitempty"`
	Prefix    string `json:"auth_header_prefix,omitempty"`
	Parameter string `json:"auth_query_param,omitempty"`
	// User goes with "basic". Without one, the secret takes the user's place.
	User string `json:"auth_username,omitempty"`
}

// ConnectorPolicy says which machines may use a connector, and for what. The zero
// value admits none.
type ConnectorPolicy struct {
	// AllowAll admits every machine. Otherwise one needs the prefix and all the labels.
	AllowAll   bool     `json:"allow_all,omitempty"`
	NamePrefix string   `json:"name_prefix,omitempty"`
	Labels     []string `json:"sprite_labels,omitempty"`
	// Methods and Allowed allow all when they are empty. An endpoint is a path below
	// the base URL, which may end in * and follow a method. Blocked wins.
	Methods []string `json:"allowed_methods,omitempty"`
	Allowed []string `json:"allowed_endpoints,omitempty"`
	Blocked []string `json:"blocked_endpoints,omitempty"`
}

// ConnectorOAuth describes an application that is registered with a provider.
// GitHub and Slack need only ClientID.
type ConnectorOAuth struct {
	ClientID     string   `json:"client_id"`
	AuthorizeURL string   `json:"authorize_url,omitempty"`
	TokenURL     string   `json:"token_url,omitempty"`
	Scopes       []string `json:"scopes,omitempty"`
}

// ConnectorSecrets are what the server never gives back.
type ConnectorSecrets struct {
	// Key is an API key, a password or an OAuth access token.
	Key          string `json:"api_key,omitempty"`
	RefreshToken string `json:"refresh_token,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
}

// ConnectorOptions describes a new connector. A zero field takes the provider's default.
type ConnectorOptions struct {
	Name string `json:"name,omitempty"`
	// Provider is "anthropic", "github", "openai" or "slack", or empty for any other API.
	Provider    string `json:"provider,omitempty"`
	Description string `json:"description,omitempty"`
	BaseURL     string `json:"base_api_url,omitempty"`
	ConnectorAuth
	ConnectorSecrets
	// Env sets no variable if it is empty and not nil.
	Env    []string        `json:"env,omitzero"`
	Policy ConnectorPolicy `json:"access_policy"`
	OAuth  *ConnectorOAuth `json:"oauth,omitempty"`
}

// ConnectorUpdate describes a change. A nil field or an empty secret stays as it is.
type ConnectorUpdate struct {
	Description *string          `json:"description,omitempty"`
	Env         []string         `json:"env,omitzero"`
	Policy      *ConnectorPolicy `json:"access_policy,omitempty"`
	ConnectorSecrets
}

func connectorPath(name string) string { return connectorsPath + "/" + url.PathEscape(name) }

func (c *Client) fetchConnector(ctx context.Context, r request) (Connector, error) {
	type answer struct {
		Connection Connector `json:"connection"`
	}
	a, err := fetch[answer](ctx, c, r)
	return a.Connection, err
}

// CreateConnector stores a credential.
func (c *Client) CreateConnector(ctx context.Context, options ConnectorOptions) (Connector, error) {
	return c.fetchConnector(ctx, request{method: http.MethodPost, path: connectorsPath + "/api_key", json: options})
}

// Connectors returns every connector, in order of name.
func (c *Client) Connectors(ctx context.Context) ([]Connector, error) {
	type answer struct {
		Connections []Connector `json:"connections"`
	}
	a, err := fetch[answer](ctx, c, request{method: http.MethodGet, path: connectorsPath})
	return a.Connections, err
}

// Connector describes the one with this name or id.
func (c *Client) Connector(ctx context.Context, name string) (Connector, error) {
	return c.fetchConnector(ctx, request{method: http.MethodGet, path: connectorPath(name)})
}

// UpdateConnector makes all of the changes or none, and cuts the requests that they forbid.
func (c *Client) UpdateConnector(ctx context.Context, name string, update ConnectorUpdate) (Connector, error) {
	return c.fetchConnector(ctx, request{method: http.MethodPut, path: connectorPath(name), json: update})
}

// DeleteConnector deletes a connector, and cuts its requests.
func (c *Client) DeleteConnector(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: connectorPath(name)})
}

// ConnectorAuthorization is an OAuth flow that has begun.
type ConnectorAuthorization struct {
	// URL is the page at which a user consents. It redirects with a code and State.
	URL   string `json:"authorize_url"`
	State string `json:"state"`
}

// AuthorizeConnector begins an OAuth flow. Without scopes, it asks for the connector's.
func (c *Client) AuthorizeConnector(ctx context.Context, of Connector, redirectURI string, scopes ...string) (ConnectorAuthorization, error) {
	return fetch[ConnectorAuthorization](ctx, c, request{
		method: http.MethodGet, path: "/v1/oauth/" + url.PathEscape(of.Provider) + "/authorize",
		query: url.Values{"connection": {of.ID}, "redirect_uri": {redirectURI}, "scopes": {strings.Join(scopes, ",")}},
	})
}

// CompleteConnector ends an OAuth flow, with the state and the code of the redirect.
func (c *Client) CompleteConnector(ctx context.Context, of Connector, state, code string) (Connector, error) {
	body := struct {
		State string `json:"state"`
		Code  string `json:"code"`
	}{state, code}
	return c.fetchConnector(ctx, request{method: http.MethodPost, path: "/v1/oauth/" + url.PathEscape(of.Provider) + "/callback", json: body})
}
