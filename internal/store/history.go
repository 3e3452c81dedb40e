package store

import (
	"context"
	"errors"
)

// RemoveCheckpoint deletes a checkpoint, and gives its parent the checkpoints and forks
// that descended from it. The machine's own head is the caller's to move.
func (q *Queries) RemoveCheckpoint(ctx context.Context, machine, id string) (heir string, err error) {
	c, err := q.GetCheckpoint(ctx, GetCheckpointParams{Machine: machine, ID: id})
	if err != nil {
		return "", err
	}
	return c.Parent, errors.Join(
		q.ReparentCheckpoints(ctx, ReparentCheckpointsParams{Machine: machine, Deleted: id, Heir: c.Parent}),
		q.ReparentForks(ctx, ReparentForksParams{Machine: machine, Deleted: id, Heir: c.Parent}),
		q.DeleteCheckpoint(ctx, DeleteCheckpointParams{Machine: machine, ID: id}),
	)
}
