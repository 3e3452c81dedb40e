package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// Checkpoint is a saved state of a machine.
type Checkpoint struct {
	ID      string    `json:"id"`
	Created time.Time `json:"create_time"`
	Comment string    `json:"comment,omitempty"`
	// Auto marks a checkpoint that the server took by itself, as before a restore.
	Auto bool `json:"is_auto"`
	// Memory is set if the checkpoint holds running processes as well as the disk.
	Memory bool `json:"memory"`
	// Source is the checkpoint that this one's disk descended from, if any.
	Source string `json:"source_id,omitempty"`
	// FromInside is set if the machine made the checkpoint itself, and so may delete it.
	FromInside bool `json:"from_inside,omitempty"`
	// Parent is the checkpoint before this one in the [History]. Unlike Source, it may have
	// been made at a sleep, and it exists.
	Parent string `json:"parent_id,omitempty"`
	// Undoes is set if a restore made this checkpoint, to the id that was restored.
	Undoes string `json:"undoes_id,omitempty"`
	// OnSleep marks an automatic checkpoint that was made as the machine fell asleep.
	OnSleep bool `json:"on_sleep,omitempty"`
}

// CheckpointOptions describes a new checkpoint.
type CheckpointOptions struct {
	Comment string `json:"comment,omitempty"`
	// Memory saves the running processes too, so that a restore resumes them.
	Memory bool `json:"memory,omitempty"`
}

func (m *Machine) checkpointPath(id string) string {
	return m.path("/checkpoints/" + url.PathEscape(id))
}

// CreateCheckpoint saves the machine's present state. The machine goes on running.
func (m *Machine) CreateCheckpoint(ctx context.Context, options CheckpointOptions) (Checkpoint, error) {
	type line struct {
		Checkpoint Checkpoint `json:"checkpoint"`
	}
	l, err := complete[line](ctx, m.client, request{method: http.MethodPost, path: m.path("/checkpoint"), json: options})
	return l.Checkpoint, err
}

// Checkpoints returns the machine's checkpoints, automatic ones too, oldest first.
func (m *Machine) Checkpoints(ctx context.Context) ([]Checkpoint, error) {
	query := url.Values{"includeAuto": {"true"}}
	return fetch[[]Checkpoint](ctx, m.client, request{method: http.MethodGet, path: m.path("/checkpoints"), query: query})
}

// Checkpoint describes one checkpoint.
func (m *Machine) Checkpoint(ctx context.Context, id string) (Checkpoint, error) {
	return fetch[Checkpoint](ctx, m.client, request{method: http.MethodGet, path: m.checkpointPath(id)})
}

// DeleteCheckpoint deletes one checkpoint.
func (m *Machine) DeleteCheckpoint(ctx context.Context, id string) error {
	return m.client.call(ctx, request{method: http.MethodDelete, path: m.checkpointPath(id)})
}

// Restore rewinds the machine to a checkpoint, which ends its commands. It
// returns an automatic checkpoint of the state that it replaced.
func (m *Machine) Restore(ctx context.Context, id string) (undo Checkpoint, err error) {
	type line struct {
		Undo Checkpoint `json:"undo"`
		timed
	}
	l, err := sendTimed(ctx, m.client, request{method: http.MethodPost, path: m.checkpointPath(id) + "/restore"}, complete[line])
	return l.Undo, err
}
