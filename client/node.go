package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// The states of a [Node].
const (
	// NodeJoined has yet to start for the first time.
	NodeJoined = "joined"
	NodeUp     = "up"
	// NodeRestarting has its lease, and a server that is starting or has just stopped.
	NodeRestarting = "restarting"
	// NodeDown has no lease, so none of its machines runs.
	NodeDown = "down"
)

// Node is a host of a cluster, as it last reported.
type Node struct {
	Name string `json:"name"`
	// Role is all, api or worker.
	Role   string `json:"role"`
	Region string `json:"region"`
	State  string `json:"state"`
	// Draining says that it gets no new machines.
	Draining bool `json:"draining"`
	Leader   bool `json:"leader"`
	// Address is where the other nodes reach it.
	Address         string `json:"address"`
	FreeMemoryBytes int64  `json:"free_memory_bytes"`
	FreeDiskBytes   int64  `json:"free_disk_bytes"`
	// Boundaries are those that it can run, and Isolation the one that a new machine gets.
	Boundaries []string `json:"boundaries"`
	Isolation  string   `json:"isolation"`
	Machines   int64    `json:"machines"`
	// FailoverAfterSeconds is 0 if its machines wait for it.
	FailoverAfterSeconds float64   `json:"failover_after_seconds"`
	Version              string    `json:"version"`
	LastSeen             time.Time `json:"last_seen_at,omitzero"`
}

// JoinToken lets one host join a cluster, with "roost node join".
type JoinToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires_at"`
}

func nodePath(name, rest string) string { return "/v1/nodes/" + url.PathEscape(name) + rest }

// Nodes returns a cluster's nodes in order of name. A single host has none. It is for the operator.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) {
	type answer struct {
		Nodes []Node `json:"nodes"`
	}
	a, err := fetch[answer](ctx, c, request{method: http.MethodGet, path: "/v1/nodes"})
	return a.Nodes, err
}

// CreateJoinToken makes a token that lasts for that long, or with 0 for an hour. Whoever
// uses it gets all of the cluster's secrets.
func (c *Client) CreateJoinToken(ctx context.Context, lifetime time.Duration) (JoinToken, error) {
	body := struct {
		Seconds int64 `json:"expires_in_seconds,omitempty"`
	}{int64((lifetime + time.Second - 1) / time.Second)}
	return fetch[JoinToken](ctx, c, request{method: http.MethodPost, path: "/v1/nodes/tokens", json: body})
}

// RemoveNode takes a node that has no machines or volumes out of its cluster, for good.
func (c *Client) RemoveNode(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: nodePath(name, "")})
}
