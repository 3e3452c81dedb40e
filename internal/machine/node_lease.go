package machine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
)

const (
	thawPoll     = 50 * time.Millisecond
	rewriteEvery = time.Second
)

var errFrozen = fault.New(fault.Unavailable, "this node has no lease, so its machines are frozen; try again shortly")

// NodeLease is a node's right to run machines. Without it, a watchdog keeps them frozen.
type NodeLease struct {
	// HeldFor is the time since the machines were last frozen, or 0 while they are.
	HeldFor func() time.Duration
	// Stopping is closed once nothing should wait for a thaw.
	Stopping <-chan struct{}
}

// call is the function of that name for a call that needs the runtime to run. It does not
// begin while the machines are frozen.
func (mg *Manager) call(ctx context.Context, limit time.Duration, f func(context.Context) error) error {
	ctx, cancel := mg.withTimeout(ctx, limit)
	defer cancel()
	for lease := mg.cfg.Lease; lease != nil && lease.HeldFor() == 0; {
		select {
		case <-ctx.Done():
			return driver.NotStarted(errFrozen)
		case <-time.After(thawPoll):
		}
	}
	return f(ctx)
}

// withTimeout counts only time in which the machines can run, and afresh after each freeze.
func (mg *Manager) withTimeout(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	lease := mg.cfg.Lease
	if lease == nil {
		return context.WithTimeout(ctx, limit)
	}
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		began, stopping := time.Now(), lease.Stopping
		for {
			held := lease.HeldFor()
			wait := limit - min(held, time.Since(began))
			if wait <= 0 || stopping == nil && held == 0 {
				return
			} else if stopping == nil {
				wait = min(wait, thawPoll)
			}
			select {
			case <-ctx.Done():
				return
			case <-stopping:
				stopping = nil
			case <-time.After(wait):
			}
		}
	}()
	return ctx, cancel
}

// sinceThaw moves a time up to the end of the last freeze, in which every machine looks idle.
func (mg *Manager) sinceThaw(t time.Time) time.Time {
	if lease := mg.cfg.Lease; lease != nil {
		if thawed := time.Now().Add(-lease.HeldFor()); thawed.After(t) {
			return thawed
		}
	}
	return t
}

// recordLater writes the machine's record once a cluster's database is back, since other
// nodes go by it. It needs the turn.
func (m *machine) recordLater() {
	if !m.mg.cfg.Store.Shared() || m.unrecorded {
		return
	}
	m.unrecorded = true
	m.mg.keepTrying(func() bool {
		behind := false // for a machine that is gone
		_ = m.inTurn(m.mg.closing, func(ctx context.Context) error {
			behind = m.commit(ctx, m.row) != nil
			m.unrecorded = behind
			return nil
		})
		return !behind
	})
}

// eraseUnborn erases a machine whose creation has failed. If a cluster's database is away it
// goes on trying, since the record holds the name and counts against limits.
func (m *machine) eraseUnborn(ctx context.Context) {
	err := m.erase(ctx)
	if m.tidy(err); err == nil || !m.mg.cfg.Store.Shared() {
		return
	}
	m.mg.keepTrying(func() bool {
		m.turn <- struct{}{}
		defer m.endTurn()
		return m.erase(context.WithoutCancel(ctx)) == nil
	})
}

// destroyLater finishes a destruction once a cluster's database is back. Lists no longer show
// the machine, so nobody else would.
func (m *machine) destroyLater(expired bool) {
	if !m.mg.cfg.Store.Shared() {
		return
	}
	m.mg.keepTrying(func() bool {
		var failed error // none for a machine that is gone
		_ = m.inTurn(m.mg.closing, func(ctx context.Context) error {
			failed = m.finishDestroy(ctx, expired)
			return nil
		})
		return failed == nil
	})
}

// KillStrayRuns kills the runtimes that no record of this node names, frozen or not. A node
// calls it before it lets anything thaw, since their machines may be running elsewhere. Open
// clears away the rest of them.
func KillStrayRuns(ctx context.Context, cfg Config) error {
	mg := &Manager{cfg: cfg}
	rows, err := cfg.Store.Read.MachinesOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	recorded := map[string]bool{}
	for _, row := range rows {
		recorded[row.Run] = true
	}
	names, err := cfg.Cgroup.Children()
	for _, name := range names {
		if r := mg.runNamed(name); !recorded[name] {
			thawed := r.overlay.Thaw() // a task that waits on a frozen filesystem cannot be killed
			if killed := call(ctx, runtimeTimeout, r.spec.Cgroup.Kill); killed != nil {
				err = errors.Join(err, fmt.Errorf("end a machine that this node no longer has: %w", killed), thawed)
			}
		}
	}
	return err
}
