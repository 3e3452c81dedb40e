package client

import (
	"context"
	"net/http"
)

// Health is the result of [Machine.Check].
type Health struct {
	Healthy bool
	// Reason is empty for a machine that runs and answers.
	Reason string
	State  State
}

// Check asks whether the machine answers. It does not wake one that sleeps, which
// counts as healthy.
func (m *Machine) Check(ctx context.Context) (Health, error) {
	type answer struct {
		Status, Reason string
		State          State
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodGet, path: m.path("/check")})
	return Health{Healthy: a.Status == "healthy", Reason: a.Reason, State: a.State}, err
}

// Upgrade restarts the machine if it holds an older agent or runtime than the
// server's, and reports whether it did. That ends its processes and keeps its disk.
func (m *Machine) Upgrade(ctx context.Context) (restarted bool, err error) {
	type answer struct{ Restarted bool }
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodPost, path: m.path("/upgrade")})
	return a.Restarted, err
}
