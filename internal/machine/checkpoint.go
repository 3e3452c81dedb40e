package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const maxCommentBytes = 4096

// Checkpoint is a state that a machine can be restored to.
type Checkpoint struct {
	// ID is v1, v2 and so on, or auto-1 and so on for an automatic one.
	ID, Comment  string
	Auto, Memory bool
	// FromInside says that the machine made it of itself.
	FromInside bool
	// Source is the checkpoint that the disk descended from, if any.
	Source string
	// Parent is the one before it in the tree. Unlike Source, it may have been made at a
	// sleep, and it exists.
	Parent string
	// Undoes is the target of the restore that made it, and OnSleep says that a sleep did.
	Undoes  string
	OnSleep bool
	Created time.Time
}

// CheckpointOptions describes a new checkpoint.
type CheckpointOptions struct {
	Comment string
	// Memory keeps the processes too, unless the machine has volumes.
	Memory bool
	// FromInside says that the machine itself asks, within its allowance.
	FromInside bool
}

func checkpointOf(row store.Checkpoint) Checkpoint {
	return Checkpoint{
		ID: row.ID, Comment: row.Comment, Auto: row.Automatic, Memory: row.Snapshot != "",
		FromInside: row.FromInside, Source: row.Source, Created: store.TimeOf(row.CreatedAt),
		Parent: row.Parent, Undoes: row.Undoes, OnSleep: row.OnSleep,
	}
}

func captureOf(row store.Checkpoint) capture {
	return capture{disk: row.Disk, memory: memory{snapshot: row.Snapshot, agent: row.Agent, runtime: row.Runtime}}
}

// nextCheckpoint counts a checkpoint in the machine's record, and returns its own.
func nextCheckpoint(row *store.Machine, c capture, comment string, automatic bool) store.Checkpoint {
	counter, format := &row.Checkpoints, "v%d"
	if automatic {
		counter, format = &row.AutoCheckpoints, "auto-%d"
	}
	*counter++
	parent := row.Head
	row.Head = fmt.Sprintf(format, *counter)
	return store.Checkpoint{
		Machine: row.ID, ID: row.Head, Position: row.Checkpoints + row.AutoCheckpoints, Parent: parent, Branch: row.Branch,
		Comment: comment, Automatic: automatic, Source: row.Source, CreatedAt: time.Now().UnixMilli(),
		Disk: c.disk, Snapshot: c.memory.snapshot, Agent: c.memory.agent, Runtime: c.memory.runtime,
		CPUs: row.CPUs, MemoryBytes: row.MemoryBytes, DiskBytes: row.DiskBytes,
	}
}

func insertCheckpoint(ctx context.Context, row store.Checkpoint) func(*store.Queries) error {
	return func(q *store.Queries) error { return q.InsertCheckpoint(ctx, store.InsertCheckpointParams(row)) }
}

// CreateCheckpoint saves a machine as it is, without waking or interrupting it.
func (mg *Manager) CreateCheckpoint(ctx context.Context, ref Ref, opts CheckpointOptions) (Checkpoint, error) {
	if len(opts.Comment) > maxCommentBytes {
		return Checkpoint{}, fault.New(fault.Invalid, "the comment has %d bytes and may have %d", len(opts.Comment), maxCommentBytes)
	}
	var made store.Checkpoint
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) (err error) {
		made, err = m.checkpoint(ctx, opts)
		return m.failed(ctx, "checkpoint", err)
	})
	return checkpointOf(made), err
}

func (m *machine) checkpoint(ctx context.Context, opts CheckpointOptions) (store.Checkpoint, error) {
	defer m.touch()
	if opts.FromInside {
		if err := m.admitCheckpoint(ctx); err != nil {
			return store.Checkpoint{}, err
		}
	}
	opts.Memory = opts.Memory && (m.state() == Stopped || m.memoryFits(ctx))
	var memoryBytes int64
	if opts.Memory {
		if m.state() == Stopped {
			return store.Checkpoint{}, fault.New(fault.Conflict, "%q is stopped and has no memory to keep; leave out --memory", m.ref.Name)
		}
		memoryBytes = m.run.memoryInUse()
	}
	release, err := m.claimStorage(ctx, "make a checkpoint", memoryBytes)
	if err != nil {
		return store.Checkpoint{}, err
	}
	defer release()
	made, err := m.keep(ctx, opts.Memory, func(row *store.Machine, c capture) store.Checkpoint {
		made := nextCheckpoint(row, c, opts.Comment, false)
		row.Source, made.FromInside = made.ID, opts.FromInside
		m.startView(ctx, made)
		return made
	})
	m.showCheckpoints(ctx) // after a failure too, to take the view away
	return made, err
}

// keep captures the machine, and commits the checkpoint that describe makes of it.
func (m *machine) keep(ctx context.Context, withMemory bool, describe func(*store.Machine, capture) store.Checkpoint) (store.Checkpoint, error) {
	c, err := m.capture(ctx, newID(), withMemory)
	if err != nil {
		return store.Checkpoint{}, err
	}
	row := m.row
	row.SavedStamp = c.stamp
	made := describe(&row, c)
	if err = c.sync(m.mg.cfg.Pool); err == nil {
		err = m.commit(ctx, row, insertCheckpoint(ctx, made))
	}
	if err != nil {
		return store.Checkpoint{}, errors.Join(err, c.remove(m.mg.cfg.Pool))
	}
	m.announceCheckpoint(made, "created")
	m.backup.job.nudge()
	return made, nil
}

// Checkpoints returns a machine's checkpoints, oldest first.
func (mg *Manager) Checkpoints(ctx context.Context, ref Ref) ([]Checkpoint, error) {
	info, err := mg.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	rows, err := mg.cfg.Store.Read.ListCheckpoints(ctx, info.ID)
	checkpoints := make([]Checkpoint, len(rows))
	for i, row := range rows {
		checkpoints[i] = checkpointOf(row)
	}
	return checkpoints, err
}

// Checkpoint returns one of a machine's checkpoints.
func (mg *Manager) Checkpoint(ctx context.Context, ref Ref, id string) (Checkpoint, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Checkpoint{}, err
	}
	row, err := m.findCheckpoint(ctx, id)
	return checkpointOf(row), err
}

// findCheckpoint needs no turn.
func (m *machine) findCheckpoint(ctx context.Context, id string) (store.Checkpoint, error) {
	row, err := m.mg.cfg.Store.Read.GetCheckpoint(ctx, store.GetCheckpointParams{Machine: m.info().ID, ID: id})
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.NotFound, "machine %q has no checkpoint %.80q; run: roost checkpoint list %[1]s", m.ref.Name, id)
	}
	return row, err
}

// DeleteCheckpoint deletes a checkpoint. Nothing depends on one, not even a
// machine that was restored from it.
func (mg *Manager) DeleteCheckpoint(ctx context.Context, ref Ref, id string) error {
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		row, err := m.findCheckpoint(ctx, id)
		if err != nil {
			return err
		}
		return m.deleteCheckpoint(ctx, row)
	})
	return err
}

func (m *machine) deleteCheckpoint(ctx context.Context, row store.Checkpoint) error {
	if err := m.dropFromHistory(ctx, row.ID); err != nil {
		return err
	}
	m.announceCheckpoint(row, "deleted")
	if !row.Automatic {
		m.showCheckpoints(ctx)
	}
	m.tidy(captureOf(row).remove(m.mg.cfg.Pool))
	return nil
}
