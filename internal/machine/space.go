package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/process"
)

// The pool grows to keep lowSpace free. When it cannot, what is left is a reserve
// that keeps guests' filesystems from ever meeting a failed write.
const (
	lowSpace      = 2 << 30   // below this, no new machines or checkpoints
	criticalSpace = 1 << 30   // below this, writers are paused and nothing hibernates
	lastSpace     = 512 << 20 // below this, every machine is paused
	restoreSpace  = 256 << 20 // below this, nothing is restored

	// writeAllowance lets a machine delete files while space is critical.
	writeAllowance = 16 << 20
	// spaceInterval is how often the pool is looked at, or spaceRest while all machines sleep.
	spaceInterval = 200 * time.Millisecond
	spaceRest     = 2 * time.Second
)

const makeSpace = "destroy machines, delete checkpoints or free space on the host"

func (mg *Manager) needSpace(ctx context.Context, verb string, want int64) error {
	free, err := mg.cfg.Pool.MakeRoom(ctx, want)
	if err == nil && free < want && mg.shedMirrors() {
		free, err = mg.cfg.Pool.MakeRoom(ctx, want)
	}
	if err == nil && free < want {
		mg.shed()
		err = fault.New(fault.NoSpace, "the server needs %s free to %s and has %s; %s", showBytes(want), verb, showBytes(max(free, 0)), makeSpace)
	}
	return err
}

// claimSpace makes room for a save of the given size, on top of floor and of the
// other saves in progress.
func (mg *Manager) claimSpace(ctx context.Context, verb string, floor, size int64) (release func(), err error) {
	release = func() { mg.claimed.Add(-size) }
	if err := mg.needSpace(ctx, verb, floor+mg.claimed.Add(size)); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// starvedMark tells the next server that a paused run is to go on by itself.
func (r *run) starvedMark() string { return filepath.Join(r.dir(), "starved") }

func errStarved(ref Ref) error {
	return fault.New(fault.NoSpace, "%q is paused because the server is out of disk space, and goes on by itself when there is room; %s", ref.Name, makeSpace)
}

// watchSpace grows the pool ahead of the guests' writes, and pauses the writers
// while it cannot.
func (mg *Manager) watchSpace() {
	written := map[*run]int64{} // by each run, when space became critical
	failing := false
	mg.patrol(spaceInterval, func() time.Duration {
		running, anyLive := mg.census.activity()
		if !running && !anyLive {
			clear(written)
			return lull
		}
		live, _ := mg.observe()
		if len(live) == 0 {
			return 0
		}
		free, err := mg.cfg.Pool.MakeRoom(context.Background(), lowSpace)
		if err != nil && !failing {
			mg.cfg.Log.Error("cannot make room in the pool", "error", err)
		}
		failing = err != nil
		if !failing && free < lowSpace {
			mg.shed()
		}
		if free >= criticalSpace {
			clear(written)
		}
		for _, o := range live {
			switch {
			case o.run.starved.Load():
				if free >= (lowSpace+criticalSpace)/2 {
					o.feed()
				}
			case free < criticalSpace && o.state == Running:
				_, now, _ := process.DiskIO(o.run.instance.PID()) // fails only for a runtime that has ended
				if _, seen := written[o.run]; !seen {
					written[o.run] = now
				}
				if free < lastSpace || now-written[o.run] > writeAllowance {
					o.starve()
				}
			}
		}
		if running || free < lowSpace {
			return 0
		}
		return spaceRest
	})
}

func (o observed) starve() {
	o.run.starved.Store(true)
	select {
	case o.run.interrupt <- struct{}{}: // a sync would hold the turn while the guest writes on
	default:
	}
	m := o.machine
	m.inBackground("pause a writer", func(ctx context.Context) error {
		if m.run != o.run {
			return nil
		}
		m.stopAdmitting()
		if err := m.freeze(ctx); err != nil {
			o.run.starved.Store(false) // try again
			return err
		}
		m.event(ctx, eventOutOfSpace, nil, errStarved(m.ref).Error())
		return os.WriteFile(o.run.starvedMark(), nil, 0o600)
	})
}

func (o observed) feed() {
	o.run.starved.Store(false)
	m := o.machine
	m.inBackground("resume a writer", func(ctx context.Context) error {
		if m.run != o.run {
			return nil
		}
		return errors.Join(os.RemoveAll(o.run.starvedMark()), m.wakeWhenAllowed(ctx))
	})
}
