package client

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const sshKeysPath = "/v1/ssh/keys"

// SSHServer says where a server takes SSH connections. Without Enabled the rest is empty.
type SSHServer struct {
	Enabled bool `json:"enabled"`
	// Host is empty if the server has not been told its name. Use that of [Client.URL] then.
	Host string `json:"host,omitempty"`
	Port int    `json:"port,omitempty"`
	// HostKey is as in known_hosts, without the host.
	HostKey     string `json:"host_key,omitempty"`
	Fingerprint string `json:"fingerprint,omitempty"`
}

// SSHServer returns the address and the host key of the server's SSH.
func (c *Client) SSHServer(ctx context.Context) (SSHServer, error) {
	return fetch[SSHServer](ctx, c, request{method: http.MethodGet, path: "/v1/ssh"})
}

// SSHKey describes a public key, with what it may do now in one organization.
type SSHKey struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Org  string `json:"organization"`
	// PublicKey is as in authorized_keys, without a comment.
	PublicKey   string `json:"public_key"`
	Fingerprint string `json:"fingerprint"`
	// UserID and Email are empty for a key that is nobody's.
	UserID string `json:"user_id,omitempty"`
	Email  string `json:"email,omitempty"`
	Role   Role   `json:"role"`
	TokenLimits
	// AllActions says that the key is not limited by action.
	AllActions bool `json:"all_actions"`
	// MadeBy is the id of the token that it ends with. A key that lasts as long as its
	// user's membership has none.
	MadeBy    string    `json:"made_by,omitempty"`
	Created   time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	LastUsed  time.Time `json:"last_used_at,omitzero"`
	// Existed is set only by [Client.AddSSHKey], for a key that was there already.
	Existed bool `json:"existed,omitempty"`
}

// SSHKeyOptions describes a new key. It also has the limits of the token that adds it.
type SSHKeyOptions struct {
	// Name is the key's comment if it is left out.
	Name string `json:"name,omitempty"`
	// Email makes it that member's, which takes an admin.
	Email string `json:"email,omitempty"`
	// Prefix is how the names of its machines start.
	Prefix string `json:"prefix,omitempty"`
	// Lifetime is how long it lasts. Zero sets no end of its own.
	Lifetime time.Duration `json:"-"`
}

// AddSSHKey adds one public key, which is the text of a .pub file. To add it again on the
// same terms changes nothing. A private key is refused without being sent.
func (c *Client) AddSSHKey(ctx context.Context, publicKey string, options SSHKeyOptions) (SSHKey, error) {
	if text := strings.ReplaceAll(publicKey, "\x00", ""); strings.Contains(text, "PRIVATE KEY") || strings.Contains(text, "PuTTY-User-Key-File") {
		return SSHKey{}, &Error{
			StatusCode: http.StatusBadRequest, Code: "invalid_request",
			Message: "that is a private key, which must stay with you; give the public one, from the file that ends in .pub",
		}
	}
	body := struct {
		PublicKey string `json:"public_key"`
		ExpiresIn string `json:"expires_in,omitempty"`
		SSHKeyOptions
	}{PublicKey: publicKey, SSHKeyOptions: options}
	if options.Lifetime != 0 {
		body.ExpiresIn = options.Lifetime.String()
	}
	return fetch[SSHKey](ctx, c, request{method: http.MethodPost, path: sshKeysPath, json: body})
}

// SSHKeys returns the keys that the client may delete, oldest first: its own, and for an
// admin the organization's.
func (c *Client) SSHKeys(ctx context.Context) ([]SSHKey, error) {
	list, err := fetch[struct{ Keys []SSHKey }](ctx, c, request{method: http.MethodGet, path: sshKeysPath})
	return list.Keys, err
}

// DeleteSSHKey deletes the key with an id, and cuts its open connections.
func (c *Client) DeleteSSHKey(ctx context.Context, id string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: sshKeysPath + "/" + url.PathEscape(id)})
}
