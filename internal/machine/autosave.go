package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Of the checkpoints made at sleep, a machine keeps the latest few, and the last
// one of each of the latest hours and days that have one. Nothing goes by age, so
// a machine that rests loses none.
const (
	keptLatest = 5
	keptHours  = 12
	keptDays   = 7
)

// A stamp is one more than the bytes that a run has written to its disk. The file's
// time would not do, since discards follow a sync at any distance.
const (
	stampUnknown = 0
	// stampDetached is that of an unchanged disk that has no run.
	stampDetached = -1
)

func (r *run) stamp(ctx context.Context) int64 {
	var written int64
	err := call(ctx, runtimeTimeout, func(ctx context.Context) (err error) {
		if device, ok := r.instance.(driver.DiskDevice); ok {
			written, err = device.DiskWritten(ctx)
		} else if !r.boundary.Virtual {
			written, err = r.overlay.Written()
		}
		return err
	})
	if err != nil {
		return stampUnknown
	}
	return written + 1
}

// firstStamp carries a disk's stamp over to a run whose guest has yet to start.
// What mounting has written changes nothing for the guest.
func (r *run) firstStamp(ctx context.Context, last int64) int64 {
	if last != stampDetached || r.overlay.Sync() != nil {
		return stampUnknown
	}
	return r.stamp(ctx)
}

// unchanged reports whether a checkpoint holds all that is on the synced disk.
func (m *machine) unchanged(ctx context.Context) bool {
	return m.row.SavedStamp != stampUnknown && m.row.SavedStamp == m.run.stamp(ctx)
}

// autosave makes a checkpoint of a machine that has synced and paused, if it has
// changed. A failure does not keep it from sleeping.
func (m *machine) autosave(ctx context.Context) {
	if m.unchanged(ctx) || m.mg.cfg.Meter.Standing(m.ref.Org).DiskFull {
		return
	}
	err := m.mg.needSpace(ctx, "make an automatic checkpoint", lowSpace)
	if err == nil {
		_, err = m.keep(ctx, false, func(row *store.Machine, c capture) store.Checkpoint {
			made := nextCheckpoint(row, c, "before sleeping", true)
			made.OnSleep = true
			return made
		})
	}
	if err == nil {
		err = m.prune(ctx)
	}
	if err != nil && fault.KindOf(err) != fault.NoSpace {
		m.event(ctx, eventAutosaveFailed, err, "the automatic checkpoint before a sleep failed; the machine's own disk is whole")
	}
}

func (m *machine) prune(ctx context.Context) error {
	all, err := m.mg.cfg.Store.Read.ListCheckpoints(ctx, m.row.ID)
	for _, c := range surplus(all) {
		err = errors.Join(err, m.deleteCheckpoint(ctx, c))
	}
	return err
}

// surplus returns the checkpoints that the rule does not keep.
func surplus(oldestFirst []store.Checkpoint) (doomed []store.Checkpoint) {
	seen, hours, days := 0, map[int64]bool{}, map[int64]bool{}
	claim := func(periods map[int64]bool, length time.Duration, limit int, c store.Checkpoint) bool {
		period := c.CreatedAt / length.Milliseconds()
		if periods[period] || len(periods) == limit {
			return false
		}
		periods[period] = true
		return true
	}
	for _, c := range slices.Backward(oldestFirst) {
		if !c.OnSleep {
			continue
		}
		seen++
		ofHour, ofDay := claim(hours, time.Hour, keptHours, c), claim(days, 24*time.Hour, keptDays, c)
		if seen > keptLatest && !ofHour && !ofDay {
			doomed = append(doomed, c)
		}
	}
	return doomed
}

// shedPause lets the pool free a deleted file, which XFS does in the background.
const shedPause = 200 * time.Millisecond

// shed deletes what only saves time, and then checkpoints made at sleep, oldest first, for as
// long as the pool is short. They hold data that guests have deleted, and must not cost
// a machine its room. It returns at once.
func (mg *Manager) shed() {
	if mg.shedding.Swap(true) {
		return
	}
	mg.spawn(func() {
		defer mg.shedding.Store(false)
		ctx := mg.closing
		mg.shedMirrors()
		mg.shedCopies(ctx)
		mg.shedBorrowed(ctx)
		mg.shedSteps(ctx)
		all, err := mg.cfg.Store.Read.CheckpointsOnNode(ctx, mg.node())
		if err != nil {
			return // the pool is still short at the next look
		}
		all = slices.DeleteFunc(all, func(c store.Checkpoint) bool { return !c.OnSleep || !mg.onHost(diskFile(c.Disk)) })
		slices.SortFunc(all, func(a, b store.Checkpoint) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
		for _, c := range all {
			if free, err := mg.cfg.Pool.MakeRoom(ctx, lowSpace); err != nil || free >= lowSpace || ctx.Err() != nil {
				return
			}
			mg.shedOne(ctx, c)
			time.Sleep(shedPause)
		}
	})
}

// shedMirrors gives up what runtimes keep of their last snapshots, and reports whether any did.
func (mg *Manager) shedMirrors() (freed bool) {
	live, _ := mg.observe()
	for _, o := range live {
		if p, ok := o.run.instance.(driver.Precopier); ok && p.Shed() {
			freed = true
		}
	}
	if freed {
		time.Sleep(shedPause)
	}
	return freed
}

func (mg *Manager) shedOne(ctx context.Context, c store.Checkpoint) {
	machines := mg.all()
	if i := slices.IndexFunc(machines, func(m *machine) bool { return m.info().ID == c.Machine }); i >= 0 {
		m := machines[i]
		_ = m.inTurn(ctx, func(ctx context.Context) error { // fails only if the machine or the server has gone
			if _, err := m.findCheckpoint(ctx, c.ID); err == nil {
				m.tidy(m.deleteCheckpoint(ctx, c))
				m.event(ctx, eventOutOfSpace, nil, "the automatic checkpoint "+c.ID+" was deleted, because the server is short of disk space")
			}
			return nil
		})
	}
}
