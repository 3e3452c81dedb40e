package client

import (
	"context"
	"net/http"
	"time"
)

// Current stands for a machine as it is now, in place of a checkpoint's id.
const Current = "Current"

// History is a machine's checkpoints and forks, as a tree. Where a field names the
// checkpoint that something descends from, an empty one is the machine's beginning.
type History struct {
	// Origin is nil unless the machine is a fork of one that the token may see.
	Origin *Origin `json:"origin,omitempty"`
	// Head is the checkpoint that the machine descends from now.
	Head string `json:"head_id,omitempty"`
	// Checkpoints, automatic ones too, and Forks are oldest first.
	Checkpoints []Checkpoint `json:"checkpoints"`
	Forks       []Fork       `json:"forks"`
}

// Origin is the machine that another was forked from.
type Origin struct {
	Name string `json:"name"`
	// Destroyed says that it is gone. Another machine may have its name.
	Destroyed bool `json:"destroyed,omitempty"`
	// Checkpoint and After are as in a [Fork].
	Checkpoint string `json:"checkpoint_id,omitempty"`
	After      string `json:"after_id,omitempty"`
}

// Fork is a copy of a machine, and where it left that machine's history.
type Fork struct {
	Name    string    `json:"name"`
	State   State     `json:"state"`
	Created time.Time `json:"created_at"`
	// Checkpoint is set if it is a copy of one, which may have been deleted since.
	Checkpoint string `json:"checkpoint_id,omitempty"`
	// After is the checkpoint that it descends from.
	After string `json:"after_id,omitempty"`
	// Before is what the source went on to: a checkpoint, or [Current]. It is empty for a
	// copy of a checkpoint, and where nothing is left or known of that.
	Before string `json:"before_id,omitempty"`
}

// History describes the machine's past, without waking it.
func (m *Machine) History(ctx context.Context) (History, error) {
	return fetch[History](ctx, m.client, request{method: http.MethodGet, path: m.path("/history")})
}
