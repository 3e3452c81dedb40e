package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// PortURL returns the URL of one of the machine's ports, or with 0 its main URL.
func (m MachineInfo) PortURL(port int) string {
	if port == 0 {
		return m.URL
	}
	return strings.Replace(m.URL, "://", "://"+strconv.Itoa(port)+"-", 1)
}

// SetURLAuth makes the machine's main URL public or private. The URLs of its other
// ports are always private. Going private cuts the public's open connections.
func (m *Machine) SetURLAuth(ctx context.Context, auth URLAuth) (MachineInfo, error) {
	return m.SetURLSettings(ctx, URLSettings{Auth: auth})
}

// SetURLSettings changes who may use the machine's URLs. An empty field stays as it is.
func (m *Machine) SetURLSettings(ctx context.Context, settings URLSettings) (MachineInfo, error) {
	body := struct {
		Settings URLSettings `json:"url_settings"`
	}{settings}
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPut, path: m.path(""), json: body})
}

// Share opens one of a machine's URLs, for a time, to whoever has its link.
type Share struct {
	ID   string `json:"id"`
	URL  string `json:"url"`
	Port int    `json:"port,omitempty"` // 0 for the main URL
	// Link is URL with the secret. Only [Machine.CreateShare] returns it.
	Link    string    `json:"link,omitempty"`
	Created time.Time `json:"created_at"`
	Expires time.Time `json:"expires_at"`
}

// ShareOptions describes a new share.
type ShareOptions struct {
	Duration time.Duration
	Port     int // 0 for the main URL
}

// CreateShare makes a link that expires. It does not wake the machine.
func (m *Machine) CreateShare(ctx context.Context, options ShareOptions) (Share, error) {
	body := struct {
		Duration string `json:"duration"`
		Port     int    `json:"port,omitempty"`
	}{options.Duration.String(), options.Port}
	return fetch[Share](ctx, m.client, request{method: http.MethodPost, path: m.path("/shares"), json: body})
}

// Shares returns the machine's shares that are in force, oldest first.
func (m *Machine) Shares(ctx context.Context) ([]Share, error) {
	type answer struct {
		Shares []Share `json:"shares"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/shares")})
	return a.Shares, err
}

// RevokeShare ends a share, and the connections that are open by it.
func (m *Machine) RevokeShare(ctx context.Context, id string) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.path("/shares/" + url.PathEscape(id))})
}
