package client

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// Relocation is what a move, a drain or a failover did with one machine, volume or image.
type Relocation struct {
	// Kind is machine, volume or image.
	Kind string `json:"kind"`
	Org  string `json:"organization"`
	Name string `json:"name"`
	// Node has it now, and is empty if it was deleted.
	Node string `json:"node,omitempty"`
	// State is a machine's after a move.
	State State `json:"state,omitempty"`
	// Note says what was lost on the way, if anything.
	Note string `json:"note,omitempty"`
	// Problem says why it has stayed where it was.
	Problem string `json:"problem,omitempty"`
}

// Failover is what a machine's latest restart from a backup, away from a dead node, has cost it.
type Failover struct {
	From string    `json:"from_node"`
	Time time.Time `json:"at"`
	// Backup is the instant that its disk went back to.
	Backup time.Time `json:"backup_taken_at"`
	// Missing says in words what may be, and is empty if nothing is.
	Missing string `json:"missing,omitempty"`
	// Lost are the checkpoints that had not been backed up. Salvaged are those that the node
	// has since brought back, and the one that it has made of its newer disk.
	Lost     []string `json:"lost_checkpoints,omitempty"`
	Salvaged []string `json:"salvaged_checkpoints,omitempty"`
}

// MoveOptions describes a move.
type MoveOptions struct {
	// To is empty for the node that fits best.
	To string `json:"to,omitempty"`
	// Together takes along the machines that read the same volumes.
	Together bool `json:"together,omitempty"`
	// Stop shuts down a machine whose memory cannot be saved, and boots it on the other node.
	Stop bool `json:"stop,omitempty"`
}

// Move takes the machine, with its memory, checkpoints and volumes, to another node of its
// region, and returns all that went. It is for the operator, and goes on if ctx ends.
func (m *Machine) Move(ctx context.Context, options MoveOptions) ([]Relocation, error) {
	type answer struct {
		Items []Relocation `json:"items"`
	}
	a, err := fetch[answer](ctx, m.client, request{method: http.MethodPost, path: m.path("/move"), json: options})
	return a.Items, err
}

// RelocationProgress is told of each item as it is done, and of how many are known in all.
type RelocationProgress func(item Relocation, total int)

// DrainNode closes a node to new machines, and moves all that it has to others. What could
// not go has a Problem, and is no error. progress may be nil.
func (c *Client) DrainNode(ctx context.Context, name string, progress RelocationProgress) ([]Relocation, error) {
	return c.relocate(ctx, request{method: http.MethodPost, path: nodePath(name, "/drain")}, progress)
}

// UndrainNode opens a node to new machines again. Nothing moves back.
func (c *Client) UndrainNode(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: nodePath(name, "/drain")})
}

// FailoverOptions describes a failover.
type FailoverOptions struct {
	// Discard deletes the machines, volumes and images that have no backup.
	Discard bool `json:"discard,omitempty"`
	// Progress may be nil.
	Progress RelocationProgress `json:"-"`
}

// FailNodeOver gives what a node that is down has to others, as of the last backups. What
// could not go has a Problem, and is no error.
func (c *Client) FailNodeOver(ctx context.Context, name string, options FailoverOptions) ([]Relocation, error) {
	return c.relocate(ctx, request{method: http.MethodPost, path: nodePath(name, "/failover"), json: options}, options.Progress)
}

// relocate returns the items so far with an error too.
func (c *Client) relocate(ctx context.Context, r request, progress RelocationProgress) ([]Relocation, error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	items := []Relocation{}
	for lines := json.NewDecoder(body); ; {
		var line struct {
			Type, Error, Code string
			Status, Total     int
			Item              Relocation
		}
		switch err := nextLine(lines, &line); {
		case err != nil:
			return items, err
		case line.Type == "error":
			return items, &Error{StatusCode: line.Status, Code: line.Code, Message: line.Error}
		case line.Type == "complete":
			return items, nil
		case line.Type == "item":
			if items = append(items, line.Item); progress != nil {
				progress(line.Item, line.Total)
			}
		}
	}
}
