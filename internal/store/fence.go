package store

import (
	"context"

	"github.com/roostvm/roost/internal/fault"
)

// ErrFenced is the error of every write of a node whose fence has moved on.
var ErrFenced = fault.New(fault.Unavailable, "this node has lost its place in the cluster, and is joining again; try again shortly")

// HoldFence makes each later write depend on the node's fence still being this number. Once a
// change of the fence has committed, no such write commits. It does nothing on SQLite.
func (s *Store) HoldFence(fence int64) {
	if e, ok := s.engine.(*postgresEngine); ok {
		e.fence.Store(&fence)
	}
}

// WriteUnfenced is Write for a node's lease. It ignores the fence, and does not queue
// behind the node's other writes. After ErrUnreachable it may yet have happened.
func (s *Store) WriteUnfenced(ctx context.Context, f func(*Queries) error) error {
	return s.write(ctx, unfenced, f)
}
