package machine

import (
	"context"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// oneAtATime runs f when the machine's earlier requests are done.
func oneAtATime[T any](ctx context.Context, c *Caller, f func() (T, error)) (zero T, _ error) {
	if err := c.m.refuseSandbox(); err != nil {
		return zero, err
	}
	select {
	case c.working <- struct{}{}:
	case <-ctx.Done():
		return zero, ctx.Err()
	}
	defer func() { <-c.working }()
	return f()
}

// CreateCheckpoint saves the calling machine, within its allowance.
func (c *Caller) CreateCheckpoint(ctx context.Context, opts CheckpointOptions) (Checkpoint, error) {
	opts.FromInside = true
	return oneAtATime(ctx, c, func() (Checkpoint, error) { return c.m.mg.CreateCheckpoint(ctx, c.m.ref, opts) })
}

// Restore rewinds the calling machine. If that succeeds, the caller is gone.
func (c *Caller) Restore(ctx context.Context, id string) (Checkpoint, error) {
	return oneAtATime(ctx, c, func() (Checkpoint, error) { return c.m.mg.RestoreFromInside(ctx, c.m.ref, id) })
}

// DeleteCheckpoint deletes a checkpoint that the machine made of itself.
func (c *Caller) DeleteCheckpoint(ctx context.Context, id string) error {
	row, err := c.m.findCheckpoint(ctx, id) // an id never passes to another
	if err != nil {
		return err
	}
	if !row.FromInside {
		return fault.New(fault.Forbidden,
			"checkpoint %s was not made from inside, so it cannot be deleted from there; the machine's owner can run: roost checkpoint delete %s %[1]s", row.ID, c.m.ref.Name)
	}
	_, err = oneAtATime(ctx, c, func() (struct{}, error) { return struct{}{}, c.m.mg.DeleteCheckpoint(ctx, c.m.ref, id) })
	return err
}

// RestoredTo returns the checkpoint whose memory the caller's request was saved
// in, if it has just come back from one.
func (c *Caller) RestoredTo(ctx context.Context) (_ Checkpoint, restored bool) {
	c.m.mu.Lock()
	id := c.m.row.Source
	c.m.mu.Unlock()
	row, err := c.m.findCheckpoint(ctx, id)
	return checkpointOf(row), c.Copied && err == nil && row.FromInside && row.Snapshot != ""
}

// copyNames puts the source's name before each that lacks it. A guest can then
// neither take nor probe the names, and with them the URLs, that others would use.
func copyNames(source string, names []string) []string {
	full := make([]string, len(names))
	for i, name := range names {
		full[i] = source + "-" + strings.TrimPrefix(name, source+"-")
	}
	return full
}

// Fork copies the calling machine, within the allowance of its family.
func (c *Caller) Fork(ctx context.Context, opts ForkOptions) ([]Info, error) {
	opts.Names, opts.FromInside = copyNames(c.m.ref.Name, opts.Names), true
	return oneAtATime(ctx, c, func() ([]Info, error) { return c.m.mg.Fork(ctx, c.m.ref, opts) })
}

// MadeBy reports whether the caller is in one of the copies that its request for
// a fork with these names has made.
func (c *Caller) MadeBy(names []string) bool {
	info := c.Info()
	return c.Copied && slices.Contains(copyNames(info.Parent, names), info.Name)
}

// admitCheckpoint refuses a checkpoint that would pass the machine's allowance.
func (m *machine) admitCheckpoint(ctx context.Context) error {
	rows, err := m.mg.cfg.Store.Read.ListCheckpoints(ctx, m.row.ID)
	if err != nil {
		return err
	}
	own := len(slices.DeleteFunc(rows, func(row store.Checkpoint) bool { return !row.FromInside }))
	limit := int(m.row.SelfCheckpoints)
	if own < limit {
		return nil
	}
	return fault.Over(fault.Count{Limit: limit, Current: own},
		"the limit on checkpoints made from inside is %d, and there are %d; each restore makes one too; delete one with: "+
			"sprite-env checkpoints delete ID, or the owner can run: roost allow %s --self-checkpoints %d", limit, own, m.ref.Name, own+1)
}
