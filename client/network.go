package client

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"time"
)

const networksPath = "/v1/networks"

// Network is a private network, whose machines reach each other by name.
type Network struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created_at"`
	// Members are those that the token covers, in order of name.
	Members []NetworkMember `json:"members"`
}

// NetworkMember is a machine on a private network.
type NetworkMember struct {
	Machine string `json:"machine"`
	// Address is the machine's on every network, for as long as it lives.
	Address netip.Addr `json:"address"`
}

// CreateNetwork makes a private network with no machine on it.
func (c *Client) CreateNetwork(ctx context.Context, name string) (Network, error) {
	body := struct {
		Name string `json:"name"`
	}{name}
	return fetch[Network](ctx, c, request{method: http.MethodPost, path: networksPath, json: body})
}

// Networks returns every private network, in order of name.
func (c *Client) Networks(ctx context.Context) ([]Network, error) {
	type answer struct {
		Networks []Network `json:"networks"`
	}
	a, err := fetch[answer](ctx, c, request{method: http.MethodGet, path: networksPath})
	return a.Networks, err
}

// DeleteNetwork deletes a private network. It fails while a machine is on it.
func (c *Client) DeleteNetwork(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: networksPath + "/" + url.PathEscape(name)})
}

// JoinNetwork puts the machine on a private network, at once and without waking it.
func (m *Machine) JoinNetwork(ctx context.Context, network string) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPut, path: m.path("/networks/" + url.PathEscape(network))})
}

// LeaveNetwork takes the machine off a private network, and cuts the connections
// that only this network allowed.
func (m *Machine) LeaveNetwork(ctx context.Context, network string) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodDelete, path: m.path("/networks/" + url.PathEscape(network))})
}
