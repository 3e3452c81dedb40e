package machine

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/store"
)

const (
	limitInterval = 500 * time.Millisecond
	// overDiskAllowance lets a machine delete files while its organization is over
	// the disk limit.
	overDiskAllowance = 64 << 20
)

const (
	eventAllowanceSpent = "allowance_spent"
	eventDiskLimit      = "disk_limit"
)

// watchLimits does what a refusal cannot: it puts machines to sleep for a limit, and
// wakes those that have waited for one.
func (mg *Manager) watchLimits() {
	var before map[string]meter.Standing
	mg.patrol(limitInterval, func() time.Duration {
		limited := mg.cfg.Meter.Review()
		for org, s := range limited {
			if s.DiskFull && !before[org].DiskFull {
				for _, m := range mg.census.ofOrg(org) {
					m.standing.excess.restart("", 0)
				}
			}
		}
		if before = limited; len(limited) > 0 {
			mg.enforceLimits(limited)
		}
		if mg.wakeThoseOwed(limited); len(limited) == 0 && mg.limits.owing.empty() {
			return lull
		}
		return 0
	})
}

func (mg *Manager) enforceLimits(limited map[string]meter.Standing) {
	live, _ := mg.observe()
	paused := map[string][]observed{}
	for _, o := range live {
		s, ok := limited[o.ref.Org]
		switch {
		case !ok || hidden(o.ref.Name):
		case s.AllowanceSpent:
			if o.state == Running || o.run.mayTryHibernation() {
				o.enforce("sleep for the allowance", o.sleepForAllowance)
			}
		case o.state == Paused && s.Limits.Warm != meter.None:
			paused[o.ref.Org] = append(paused[o.ref.Org], o)
		case o.state == Running && s.DiskFull:
			if o.standing.excess.add(o.run.name, o.run.written()) > overDiskAllowance {
				o.enforce("pause a writer", o.pauseForDisk)
			}
		}
	}
	for org, all := range paused {
		for _, o := range pastWarmLimit(all, mg.warmShare(org, int(limited[org].Limits.Warm))) {
			o.enforce("hibernate", o.hibernateForLimit)
		}
	}
}

func (mg *Manager) wakeThoseOwed(limited map[string]meter.Standing) {
	for _, m := range mg.limits.owing.take() {
		if !m.standing.owed.Load() {
			continue
		}
		mg.limits.owing.keep(m)
		if (!m.standing.overDisk.Load() || !limited[m.ref.Org].DiskFull) && m.mayWake() {
			m.queue("wake", m.wakeOwed)
		}
	}
}

// excessWrites counts what a machine writes while its organization is over the disk
// limit. It goes on through sleeps and restarts, which would otherwise each grant more.
type excessWrites struct {
	mu          sync.Mutex
	run         string
	last, total int64
}

// add takes a reading of a run's counter, and returns the total.
func (w *excessWrites) add(run string, written int64) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.run == "" {
		w.last = written
	} else if w.run != run {
		w.last = 0
	}
	w.run, w.last, w.total = run, max(written, w.last), w.total+max(written-w.last, 0)
	return w.total
}

// restart counts from that reading on, or without a run from the next.
func (w *excessWrites) restart(run string, written int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.run, w.last, w.total = run, written, 0
}

// written is zero for a runtime that has ended.
func (r *run) written() int64 {
	_, written, _ := process.DiskIO(r.instance.PID())
	return written
}

func longestPausedFirst(a, b observed) int { return a.pausedAt.Compare(b.pausedAt) }

// pastWarmLimit chooses those to hibernate. One that cannot keeps its place, and a
// later one goes for it.
func pastWarmLimit(paused []observed, limit int) []observed {
	excess := max(len(paused)-limit, 0)
	able := slices.DeleteFunc(paused, func(o observed) bool { return !o.run.mayTryHibernation() })
	slices.SortFunc(able, longestPausedFirst)
	return able[:min(excess, len(able))]
}

// queue is inBackground, unless the last call still waits or runs.
func (m *machine) queue(what string, f func(context.Context) error) {
	if !m.standing.queued.Swap(true) {
		m.inBackground(what, func(ctx context.Context) error {
			defer m.standing.queued.Store(false)
			return f(ctx)
		})
	}
}

func (o observed) enforce(what string, f func(context.Context) error) {
	o.queue(what, func(ctx context.Context) error {
		if !o.stillHolds() {
			return nil
		}
		return f(ctx)
	})
}

// stillHolds reports whether the machine is as it was observed. It needs the turn.
func (o observed) stillHolds() bool {
	m := o.machine
	return m.run == o.run && m.state() == o.state && store.TimeOf(m.row.LastPausedAt).Equal(o.pausedAt)
}

func (r *run) mayTryHibernation() bool {
	return !r.starved.Load() && time.Since(time.UnixMilli(r.hibernationFailed.Load())) > retrySleepAfter
}

// hibernateForLimit leaves a machine that cannot hibernate paused, for a while.
func (m *machine) hibernateForLimit(ctx context.Context) error {
	err := m.hibernateIdle(ctx)
	if m.run != nil {
		m.run.hibernationFailed.Store(time.Now().UnixMilli())
	}
	return err
}

// sleepForAllowance pauses first, since that ends the spending even of a machine that
// cannot hibernate.
func (m *machine) sleepForAllowance(ctx context.Context) error {
	spent := m.mg.cfg.Meter.CheckAllowance(m.ref.Org)
	if spent == nil {
		return nil
	}
	if m.state() == Running {
		err := m.sleepOnRequest(ctx, m.pause)
		if m.state() == Running {
			return err
		}
		m.event(ctx, eventAllowanceSpent, err, spent.Error())
	}
	err := m.hibernateForLimit(ctx)
	if m.state() == Hibernated && m.holders().attached == 0 {
		m.dropLink() // a request would otherwise wait, perhaps for weeks
	}
	return err
}

// pauseForDisk has no sync, during which the guest would write on.
func (m *machine) pauseForDisk(ctx context.Context) error {
	m.stopAdmitting()
	if err := m.freeze(ctx); err != nil {
		return err
	}
	m.standing.excess.restart(m.run.name, m.run.written())
	m.standing.overDisk.Store(true)
	m.oweWake()
	m.event(ctx, eventDiskLimit, nil, "the machine was paused, because it went on writing while its organization is over its disk limit; "+
		"it goes on by itself once there is room, and a command wakes it, so that you can delete files; run: roost limits")
	return nil
}

// wakeOwed does nothing once the reason for the wake has gone.
func (m *machine) wakeOwed(ctx context.Context) error {
	held := m.holders()
	waiting := m.link != nil && (held.all > held.attached || held.all > 0 && m.standing.overDisk.Load())
	if !m.standing.owed.Swap(false) || m.state() != Paused && !waiting {
		return nil
	}
	return m.wakeWhenAllowed(ctx)
}

// stopsBuilds returns the error of a limit that a build in progress has run into.
func (mg *Manager) stopsBuilds(org string) error {
	err := mg.cfg.Meter.CheckAllowance(org)
	if err == nil && mg.cfg.Meter.Standing(org).DiskFull {
		err = mg.needDisk(mg.closing, org, "go on with the build")
	}
	if fault.KindOf(err) != fault.OverLimit {
		return nil // a survey that failed is no reason to lose the build
	}
	return err
}
