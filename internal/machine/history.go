package machine

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/store"
)

// firstBranch is that of a machine that has never been restored.
const firstBranch = 1

// History is a machine's checkpoints and forks, as a tree. Where a field names the
// checkpoint that something descends from, an empty one is the machine's beginning.
type History struct {
	Machine Info
	// Head is the checkpoint that the machine descends from now.
	Head string
	// Checkpoints and Forks are oldest first.
	Checkpoints []Checkpoint
	Forks       []Fork
	// Origin is nil unless the machine is a fork.
	Origin *Origin
}

// ForkPoint is where a fork left its source's history.
type ForkPoint struct {
	// Checkpoint is set if it is a copy of one, which may have been deleted since.
	Checkpoint string
	// After is the checkpoint that it descends from.
	After string
	// Before is what the source went on to: a checkpoint, or Current. It is empty for a
	// copy of a checkpoint, and where nothing is left or known of that.
	Before string
}

// Fork is a machine that was copied from another.
type Fork struct {
	Info
	ForkPoint
}

// Origin is the source of a fork. Of one that has been destroyed, Source has only the name.
type Origin struct {
	Source    Info
	Destroyed bool
	// Checkpoint and After are as in a ForkPoint.
	Checkpoint, After string
}

// History describes a machine's past, without waking it or waiting for it.
func (mg *Manager) History(ctx context.Context, ref Ref) (History, error) {
	info, err := mg.Get(ctx, ref)
	if err != nil {
		return History{}, err
	}
	var h History
	err = mg.cfg.Store.View(ctx, func(q *store.Queries) error {
		row, err := q.GetMachine(ctx, info.ID)
		if errors.Is(err, store.ErrNotFound) {
			return notFound(ref)
		} else if err != nil {
			return err
		}
		checkpoints, checkpointsErr := q.ListCheckpoints(ctx, row.ID)
		forks, forksErr := q.ListForks(ctx, row.ID)
		h = historyOf(row, checkpoints, forks)
		h.Origin, err = originOf(ctx, q, row)
		return errors.Join(checkpointsErr, forksErr, err)
	})
	for i, f := range h.Forks {
		if now, err := mg.Get(ctx, f.Ref()); err == nil { // a resume may not be recorded yet
			h.Forks[i].Info = now
		}
	}
	return h, err
}

func historyOf(row store.Machine, checkpoints []store.Checkpoint, forks []store.Machine) History {
	type step struct {
		from   string
		branch int64
	}
	h := History{Machine: infoOf(row), Head: row.Head}
	leadsTo := map[step]string{{row.Head, row.Branch}: Current}
	for _, c := range checkpoints {
		h.Checkpoints = append(h.Checkpoints, checkpointOf(c))
		leadsTo[step{c.Parent, c.Branch}] = c.ID
	}
	for _, f := range forks {
		h.Forks = append(h.Forks, Fork{infoOf(f), ForkPoint{f.ForkCheckpoint, f.ForkPoint, leadsTo[step{f.ForkPoint, f.ForkBranch}]}})
	}
	return h
}

// originOf goes by the source's id, since its name may have passed to another machine.
func originOf(ctx context.Context, q *store.Queries, row store.Machine) (*Origin, error) {
	if row.ParentID == "" {
		return nil, nil
	}
	source, err := q.GetMachine(ctx, row.ParentID)
	if errors.Is(err, store.ErrNotFound) {
		return &Origin{Source: Info{Org: row.Org, Name: row.Parent}, Destroyed: true, Checkpoint: row.ForkCheckpoint}, nil
	}
	return &Origin{Source: infoOf(source), Checkpoint: row.ForkCheckpoint, After: row.ForkPoint}, err
}

// dropFromHistory deletes a checkpoint's record and closes the gap, in one commit.
func (m *machine) dropFromHistory(ctx context.Context, id string) error {
	row := m.row
	err := m.mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		heir, err := q.RemoveCheckpoint(ctx, row.ID, id)
		if err != nil || row.Head != id {
			return err
		}
		row.Head = heir
		return q.SaveMachine(ctx, row)
	})
	if err == nil {
		m.publish(row)
	}
	return err
}
