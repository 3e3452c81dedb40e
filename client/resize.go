package client

import (
	"context"
	"net/http"
)

// Size is some of a machine's sizes. Those that are zero are not meant.
type Size struct {
	CPUs        int   `json:"cpus,omitempty"`
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	DiskBytes   int64 `json:"disk_bytes,omitempty"`
}

// Resize changes the machine's size without ending a process. What has to wait for
// the next boot is in the result's Pending. A disk cannot shrink.
func (m *Machine) Resize(ctx context.Context, to Size) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPost, path: m.path("/resize"), json: to})
}
