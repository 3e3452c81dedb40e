package client

import (
	"context"
	"net/http"
	"time"
)

// NoLimit removes a limit, in a [LimitChange]. Zero allows nothing.
const NoLimit = -1

// Limits bound what an organization's machines use together. Nil means no limit.
type Limits struct {
	// Creations is how many machines may be created, forked or started for a build in
	// any CreationWindowSeconds.
	Creations             *int64 `json:"creations"`
	CreationWindowSeconds int64  `json:"creation_window_seconds"`
	// Running is how many machines may run at once.
	Running *int64 `json:"running"`
	// Warm is how many may stay paused. Beyond it, the longest-paused hibernate.
	Warm      *int64 `json:"warm"`
	DiskBytes *int64 `json:"disk_bytes"`
	// RuntimeSeconds is the running time of all machines in a calendar month, in UTC.
	RuntimeSeconds *int64 `json:"runtime_seconds"`
}

// LimitChange has new values for [Limits]. A nil field stays as it is.
type LimitChange struct {
	Creations             *int64 `json:"creations,omitempty"`
	CreationWindowSeconds *int64 `json:"creation_window_seconds,omitempty"`
	Running               *int64 `json:"running,omitempty"`
	Warm                  *int64 `json:"warm,omitempty"`
	DiskBytes             *int64 `json:"disk_bytes,omitempty"`
	RuntimeSeconds        *int64 `json:"runtime_seconds,omitempty"`
}

// LimitsUsed is what counts against each of the [Limits] now.
type LimitsUsed struct {
	Creations      int64 `json:"creations"`
	Running        int64 `json:"running"`
	Warm           int64 `json:"warm"`
	DiskBytes      int64 `json:"disk_bytes"`
	RuntimeSeconds int64 `json:"runtime_seconds"`
}

// Standing is how an organization stands against its limits.
type Standing struct {
	Organization string `json:"organization"`
	Limits       Limits `json:"limits"`
	// Used is nil for a token that sees only some of the machines.
	Used *LimitsUsed `json:"used,omitempty"`
	// RenewsAt is when the runtime next counts from zero.
	RenewsAt       time.Time `json:"renews_at"`
	AllowanceSpent bool      `json:"allowance_spent"`
	DiskFull       bool      `json:"disk_full"`
}

// Limits returns the organization's limits, and what counts against them.
func (c *Client) Limits(ctx context.Context) (Standing, error) {
	return fetch[Standing](ctx, c, request{method: http.MethodGet, path: "/v1/limits"})
}

// SetLimits changes the organization's limits. Only the server's operator may.
func (c *Client) SetLimits(ctx context.Context, change LimitChange) (Standing, error) {
	return fetch[Standing](ctx, c, request{method: http.MethodPatch, path: "/v1/limits", json: change})
}
