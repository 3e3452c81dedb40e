package client

import (
	"context"
	"net/http"
)

// Profile says what root may do in a machine.
type Profile string

// The profiles. A machine without one is Privileged.
const (
	Privileged Profile = "privileged" // everything
	Standard   Profile = "standard"   // sudo and apt work, but root has no say over the kernel
	Minimal    Profile = "minimal"    // nothing; sudo does not work
)

// Privileges restricts the processes that a machine starts. The zero value does not.
type Privileges struct {
	Profile Profile `json:"profile,omitempty"`
	// Devices may be opened beside the basic ones, as in "/dev/fuse".
	Devices         []string `json:"devices,omitempty"`
	NoNewPrivileges bool     `json:"noNewPrivileges,omitempty"`
}

// Resources limits a machine's processes together. The zero value does not.
type Resources struct {
	Memory MemoryLimit `json:"memory,omitzero"`
}

// MemoryLimit is in MiB. One above the machine's memory resizes the machine.
type MemoryLimit struct {
	LimitMB int64 `json:"limit_mb"`
}

// Privileges returns the machine's privileges policy.
func (m *Machine) Privileges(ctx context.Context) (Privileges, error) {
	return fetch[Privileges](ctx, m.client, request{method: http.MethodGet, path: m.path("/policy/privileges")})
}

// SetPrivileges replaces it. Processes that already run keep their capabilities.
func (m *Machine) SetPrivileges(ctx context.Context, policy Privileges) error {
	return m.client.call(ctx, request{method: http.MethodPost, path: m.path("/policy/privileges"), json: policy})
}

// Resources returns the machine's resources policy.
func (m *Machine) Resources(ctx context.Context) (Resources, error) {
	return fetch[Resources](ctx, m.client, request{method: http.MethodGet, path: m.path("/policy/resources")})
}

// SetResources replaces it. Where more is in use, the largest process is killed.
func (m *Machine) SetResources(ctx context.Context, policy Resources) error {
	return m.client.call(ctx, request{method: http.MethodPost, path: m.path("/policy/resources"), json: policy})
}
