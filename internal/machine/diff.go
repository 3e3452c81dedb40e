package machine

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/treediff"
)

// MaxChanges is the most that one Diff lists.
const MaxChanges = 100_000

const (
	maxChangeBytes = 32 << 20 // of all the paths in a Diff
	maxDiffPath    = 4096
	maxFileName    = 255
	diffTimeout    = 10 * time.Minute
	// settling is how long before a capture a write may be in it only in part.
	settling = 5 * time.Second
)

// Current stands for the machine as it is now, in place of a checkpoint's id.
const Current = "Current"

// diffSlots bounds the comparisons in progress, each of which may boot a VM.
var diffSlots = make(chan struct{}, 4)

// DiffOptions says what to compare.
type DiffOptions struct {
	// From and To are ids of checkpoints. An empty one means Current.
	From, To string
	// Path narrows the comparison to one absolute path and what is below it.
	Path string
	// Limit is the most changes to list. Zero means MaxChanges.
	Limit int
}

// Diff is how one state of a machine's files differs from another.
type Diff struct {
	From, To string
	Changes  []treediff.Change
	// Truncated says that there are more changes.
	Truncated bool
}

// comparison is one Diff in the making.
type comparison struct {
	scratch
	options treediff.Options
}

// The names of the two disks in a comparison.
const (
	fromDisk = "from"
	toDisk   = "to"
)

// Diff lists the paths that differ between two states of a machine. It neither
// wakes the machine nor holds up its other operations.
func (mg *Manager) Diff(ctx context.Context, ref Ref, opts DiffOptions) (Diff, error) {
	if err := checkDiffPath(opts.Path); err != nil {
		return Diff{}, err
	}
	m, err := mg.find(ref)
	if err != nil {
		return Diff{}, err
	}
	ctx, leave, err := mg.enterDiff(ctx)
	if err != nil {
		return Diff{}, err
	}
	defer leave()

	diff := Diff{From: cmp.Or(opts.From, Current), To: cmp.Or(opts.To, Current)}
	c := &comparison{options: treediff.Options{Under: path.Clean("/" + opts.Path)}}
	defer c.close(ctx)
	if err := m.inTurn(ctx, func(ctx context.Context) error { return m.gather(ctx, c, diff.From, diff.To) }); err != nil {
		return Diff{}, err
	}
	compare := c.onHost
	if c.run.boundary.Virtual {
		compare = c.inHelper
	}
	switch err := compare(ctx, diff.collector(cmp.Or(opts.Limit, MaxChanges))); {
	case err == nil, diff.Truncated:
		return diff, nil
	case ctx.Err() != nil:
		return Diff{}, context.Cause(ctx)
	case errors.Is(err, treediff.ErrTooDeep):
		return Diff{}, fault.New(fault.Conflict,
			"%q has directories nested more than %d deep, which cannot be compared; name a path that leaves them out", ref.Name, treediff.MaxDepth)
	case fault.KindOf(err) == fault.Internal:
		m.log.Error("cannot compare", "from", diff.From, "to", diff.To, "error", err)
		return Diff{}, fault.New(fault.Internal, "could not compare %s and %s of %q; the server's log has the cause", diff.From, diff.To, ref.Name)
	default:
		return Diff{}, err
	}
}

func checkDiffPath(p string) error {
	valid := p == "" || path.IsAbs(p) && len(p) <= maxDiffPath && !strings.ContainsRune(p, 0)
	for name := range strings.SplitSeq(p, "/") {
		valid = valid && len(name) <= maxFileName
	}
	if !valid {
		return fault.New(fault.Invalid, "the path to compare must be an absolute one, such as /home/sprite, and %.80q is not", p)
	}
	return nil
}

// enterDiff waits for a slot, and makes Close end the returned context and wait
// for leave.
func (mg *Manager) enterDiff(ctx context.Context) (_ context.Context, leave func(), _ error) {
	select {
	case diffSlots <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	ctx, done, err := mg.enterBackground(ctx)
	if err != nil {
		<-diffSlots
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, diffTimeout,
		fault.New(fault.Conflict, "the comparison took more than %v; narrow it to a path", diffTimeout))
	return ctx, func() {
		cancel()
		done()
		<-diffSlots
	}, nil
}

// collector returns a function that adds a change, and fails when d is full.
func (d *Diff) collector(limit int) func(treediff.Change) error {
	size := 0
	return func(change treediff.Change) error {
		if size += len(change.Path); len(d.Changes) == limit || size > maxChangeBytes {
			d.Truncated = true
			return errors.New("the list is full")
		}
		d.Changes = append(d.Changes, change)
		return nil
	}
}

// gather gives the comparison its own names for both disks, so that it can go on
// whatever becomes of the machine.
func (m *machine) gather(ctx context.Context, c *comparison, from, to string) error {
	if err := m.needStates(ctx, from, to); err != nil {
		return err
	}
	if err := m.mg.needSpace(ctx, "compare checkpoints", restoreSpace); err != nil {
		return err
	}
	if err := c.open(m.mg, m.row, "diff"); err != nil {
		return err
	}
	fromTime, err := m.linkDisk(ctx, from, c.file(fromDisk))
	if err != nil {
		return err
	}
	toTime, err := m.linkDisk(ctx, to, c.file(toDisk))
	c.options.Settled = store.TimeOf(min(fromTime, toTime)).Add(-settling)
	return err
}

// linkDisk puts a checkpoint's disk, or a capture of the machine's, at file. It
// returns when that was made.
func (m *machine) linkDisk(ctx context.Context, id, file string) (int64, error) {
	pool := m.mg.cfg.Pool
	if id != Current {
		row, err := m.findCheckpoint(ctx, id)
		if err != nil {
			return 0, err
		}
		return row.CreatedAt, os.Link(pool.Path(disk.Disks, row.Disk), file)
	}
	now := time.Now().UnixMilli()
	c, err := m.glimpse(ctx)
	if err != nil {
		return 0, err
	}
	return now, errors.Join(os.Link(pool.Path(disk.Disks, c.disk), file), c.remove(pool))
}

// glimpse captures the disk without a freeze, which would hold up the guest's
// writers and make the disk count as changed.
func (m *machine) glimpse(ctx context.Context) (capture, error) {
	if m.run == nil || m.run.boundary.Virtual {
		return m.capture(ctx, newID(), false)
	}
	if m.run.starved.Load() {
		return capture{}, errStarved(m.ref)
	}
	if err := m.run.overlay.Sync(); err != nil {
		return capture{}, err
	}
	c := capture{disk: newID()}
	return c, m.mg.cfg.Pool.CloneDisk(m.row.Disk, c.disk)
}

// onHost compares disks that only host kernels have written.
func (c *comparison) onHost(ctx context.Context, emit func(treediff.Change) error) error {
	tree, err := c.run.mg.bases.Mount(ctx, c.run.spec.Image)
	if err != nil {
		return err
	}
	base, err := os.Open(tree)
	if err != nil {
		return err
	}
	defer base.Close()
	from, err := c.run.overlay.OpenUpper(c.file(fromDisk))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := c.run.overlay.OpenUpper(c.file(toDisk))
	if err != nil {
		return err
	}
	defer to.Close()
	return treediff.Compare(ctx, treediff.Layers{Base: base, From: from, To: to}, c.options, emit)
}
