package backup

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// A collection reads every map and lists the whole bucket. The leader sees if one is due at
// each collectCheck, and tries a failed one again then.
const collectInterval, collectCheck = 6 * time.Hour, 10 * time.Minute

// Collection counts chunks with their size in the bucket, and the recovery points that are left.
type Collection struct {
	Deleted      int   `json:"deleted"`
	DeletedBytes int64 `json:"deleted_bytes"`
	Kept         int   `json:"kept"`
	KeptBytes    int64 `json:"kept_bytes"`
	Points       int   `json:"recovery_points"`
}

func (k *Keeper) collectOnSchedule(ctx context.Context) {
	for sleep(ctx, collectCheck) {
		state, err := k.db.Read.GetRecoveryState(ctx)
		if err != nil || time.Since(time.UnixMilli(state.CollectedAt)) < collectInterval && !k.uncollected.Load() {
			continue
		}
		if c, err := k.Collect(ctx, false); err == nil {
			k.cfg.Log.Info("collected the backups' chunks", "deleted", c.Deleted, "deleted_bytes", c.DeletedBytes, "kept_bytes", c.KeptBytes)
		} else if ctx.Err() == nil {
			k.cfg.Log.Warn("cannot collect the backups' chunks", "error", err)
		}
	}
}

// Collect takes a recovery point, and deletes the chunks that neither the database nor any
// point needs. With onlyLatest it first deletes the older points.
func (k *Keeper) Collect(ctx context.Context, onlyLatest bool) (c Collection, _ error) {
	err := k.asLeader(ctx, func(ctx context.Context) error {
		return k.surveying.do(ctx, func() (err error) {
			c, err = k.collect(ctx, onlyLatest)
			k.uncollected.Store(err != nil)
			return err
		})
	})
	return c, err
}

func (k *Keeper) collect(ctx context.Context, onlyLatest bool) (c Collection, err error) {
	if err := k.db.Write(ctx, func(q *store.Queries) error { return machine.PruneArchived(ctx, q) }); err != nil {
		return c, err
	}
	sound, err := k.takeChecked(ctx)
	if err != nil {
		return c, err
	}
	if onlyLatest {
		if err := k.deleteBefore(ctx, sound); err != nil {
			return c, err
		}
	}
	chunks, err := k.cfg.Archive.Collect(ctx, func(ctx context.Context) (roots []archive.Ref, _ error) {
		err := k.taking.do(ctx, func() (err error) {
			roots, c.Points, err = k.roots(ctx)
			return err
		})
		return roots, err
	})
	if damage := damageIn(err); damage != nil {
		return c, fault.New(fault.Conflict, "nothing was collected, because %v; if only older recovery points do, add --only-latest", damage)
	} else if err != nil {
		return c, err
	}
	c.Deleted, c.DeletedBytes, c.Kept, c.KeptBytes = chunks.Deleted, chunks.DeletedBytes, chunks.Kept, chunks.KeptBytes
	return c, k.db.Write(ctx, func(q *store.Queries) error { return q.NoteCollection(ctx, time.Now().UnixMilli()) })
}

// takeChecked takes a point and reads its parts back. One that never changes is in every point.
func (k *Keeper) takeChecked(ctx context.Context) (name pointName, _ error) {
	if _, err := k.catchUp(ctx, always); err != nil {
		return name, err
	}
	p, err := k.newest(ctx)
	if err != nil {
		return name, err
	}
	report, err := k.cfg.Archive.Verify(ctx, p.ownRefs(), true)
	if err == nil && len(report.Damage) > 0 {
		k.cfg.Log.Warn("the database's backup is damaged, and is sent again", "cause", &report.Damage[0])
		if _, err = k.catchUp(ctx, afresh); err == nil {
			p, err = k.newest(ctx)
		}
	}
	return p.name, err
}

func (k *Keeper) newest(ctx context.Context) (p point, _ error) {
	err := k.taking.do(ctx, func() error {
		p = k.last
		return nil
	})
	return p, err
}

func (k *Keeper) deleteBefore(ctx context.Context, name pointName) error {
	names, _, err := ownPoints(ctx, k.cfg.Archive, k.db)
	for _, old := range names {
		if err == nil && old < name {
			err = k.cfg.Archive.DeleteNamed(ctx, old.object())
		}
	}
	return err
}

// roots needs taking, or a point could come to name what the database has just dropped.
func (k *Keeper) roots(ctx context.Context) (roots []archive.Ref, points int, _ error) {
	a := k.cfg.Archive
	var pending contents
	err := k.db.View(ctx, func(q *store.Queries) error {
		needed, neededErr := machine.Needed(ctx, q)
		state, err := q.GetRecoveryState(ctx)
		if roots = refsOf(needed); state.Pending != "" {
			err = json.Unmarshal([]byte(state.Pending), &pending)
		}
		return errors.Join(neededErr, err)
	})
	if err != nil {
		return nil, 0, err
	}
	// The collection has its number by now, so it spares all that a later owner sends.
	names, _, err := ownPoints(ctx, a, k.db)
	if err != nil {
		return nil, 0, err
	}
	all := []contents{pending}
	for _, name := range names {
		p, err := readPoint(ctx, a, name)
		if err != nil {
			return nil, 0, err
		}
		all = append(all, p.contents)
	}
	for _, c := range all {
		needed, err := c.neededRefs(ctx, a)
		if err != nil {
			return nil, 0, err
		}
		roots = slices.Concat(roots, c.ownRefs(), needed)
	}
	if !k.cfg.Cluster.Leads() { // so another node may have taken a point meanwhile
		return nil, 0, errNotLeader
	}
	return roots, len(names), ctx.Err()
}
