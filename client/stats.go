package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// StatsOptions chooses the span of [Stats].
type StatsOptions struct {
	// Range is "15m", "1h", "24h", "7d" or "30d". Empty means the first.
	Range string
}

// Stats is what a machine uses, now and over a span of time.
type Stats struct {
	State  State `json:"state"`
	Limits Size  `json:"limits"`
	// Now has no CPUs and no memory unless the machine is running.
	Now Load `json:"now"`
	// DiskUsedBytes is how much of its own disk holds data now.
	DiskUsedBytes int64 `json:"disk_used_bytes"`
	// Since begins the first step, and Until ends the present one.
	Since       time.Time `json:"since"`
	Until       time.Time `json:"until"`
	StepSeconds int64     `json:"step_seconds"`
	// Samples are oldest first. A step that was not measured has none.
	Samples []Sample `json:"samples"`
}

// Load is what a machine takes of its host.
type Load struct {
	CPUs        float64 `json:"cpus"`
	MemoryBytes int64   `json:"memory_bytes"`
	// StoredBytes is its share of its disk, checkpoints and saved memory.
	StoredBytes int64 `json:"stored_bytes"`
}

// Sample is one step of [Stats]. CPUs is the mean over Seconds, and MemoryBytes that
// over RunningSeconds.
type Sample struct {
	Start time.Time `json:"start"`
	// Seconds is how much of the step was measured, and RunningSeconds how much of that
	// the machine ran.
	Seconds        float64 `json:"seconds"`
	RunningSeconds float64 `json:"running_seconds"`
	Load
}

// Stats says what the machine uses, as its host measures it. It neither wakes the
// machine nor keeps it awake.
func (m *Machine) Stats(ctx context.Context, options StatsOptions) (Stats, error) {
	return fetch[Stats](ctx, m.client, request{method: http.MethodGet, path: m.path("/stats"), query: url.Values{"range": {options.Range}}})
}
