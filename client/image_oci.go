package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// RegistryCredentials sign in to a container registry. The server uses them for
// one request, and does not keep them.
type RegistryCredentials struct {
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`
	// IdentityToken is exchanged for a token, and RegistryToken is one.
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

// PullOptions are the choices of [Client.PullImage].
type PullOptions struct {
	// Name is the new image's. Without one, the reference is its name.
	Name string `json:"name,omitempty"`
	// Without Credentials, the pull is anonymous.
	Credentials RegistryCredentials `json:"credentials,omitzero"`
	// PlainHTTP lets a registry that is not on the server's loopback do without TLS.
	PlainHTTP bool `json:"plain_http,omitempty"`
	// Progress, if set, gets lines of text.
	Progress io.Writer `json:"-"`
}

// PullImage has the server fetch an image from a registry. The reference is
// written as for "docker pull". An image that has the name already is replaced.
func (c *Client) PullImage(ctx context.Context, reference string, options PullOptions) (Image, error) {
	body := struct {
		Reference string `json:"reference"`
		PullOptions
	}{reference, options}
	return c.streamImage(ctx, request{method: http.MethodPost, path: "/v1/images/pull", json: body}, options.Progress)
}

// ImportOptions are the choices of [Client.ImportImage].
type ImportOptions struct {
	// Name is the new image's. Without one, it keeps the name that it has in the archive.
	Name string
	// Select is the name or id of one image in an archive that has several.
	Select string
	// Progress, if set, gets lines of text once the archive is sent.
	Progress io.Writer
}

// ImportImage makes an image from an OCI or Docker archive, which may be
// compressed. An image that has the name already is replaced.
func (c *Client) ImportImage(ctx context.Context, archive io.Reader, options ImportOptions) (Image, error) {
	query := url.Values{}
	if options.Name != "" {
		query.Set("name", options.Name)
	}
	if options.Select != "" {
		query.Set("select", options.Select)
	}
	return c.streamImage(ctx, request{method: http.MethodPost, path: "/v1/images/import", query: query, body: archive}, options.Progress)
}
