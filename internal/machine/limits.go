package machine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

// limiter is the manager's part in holding machines to limits.
type limiter struct {
	surveyors sync.Map // of *surveyor, by organization
	// relieving is held while machines are put away for their memory. It comes after
	// a machine's turn, and its holder waits for no other.
	relieving sync.Mutex
	loads     loads
	// owing has the machines that may be owed a wake.
	owing worklist
}

// standing is a machine's part in it.
type standing struct {
	// claims counts the admissions of the operation in progress. It changes in a turn,
	// through amendLocked.
	claims int
	// owed says that a limit has put off a wake that no request would repeat.
	owed atomic.Bool
	// overDisk says that it was paused for writing past the disk limit.
	overDisk atomic.Bool
	excess   excessWrites
	// queued is set while the watcher of limits waits for the turn.
	queued atomic.Bool
}

// refusal is the error of a start or a resume that a limit has kept from beginning.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

func refused(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// admitRunningLocked leaves a cluster's counting to the transaction that follows.
func (mg *Manager) admitRunningLocked(org string, n int) error {
	if mg.cfg.Store.Shared() {
		return mg.cfg.Meter.CheckAllowance(org)
	}
	return mg.cfg.Meter.AdmitRunning(org, n, func() int {
		running, _ := mg.census.places(org)
		return running
	})
}

// admitBirthsLocked spends the creation rate, so it comes after every other check.
func (mg *Manager) admitBirthsLocked(org string, n int) error {
	err := mg.admitRunningLocked(org, n)
	if err == nil && !mg.cfg.Store.Shared() {
		err = mg.cfg.Meter.AdmitCreations(org, n)
	}
	return mg.cfg.Meter.Refused(org, err)
}

// admitRun comes before anything that leaves the machine running. The machine keeps
// its place until release, whatever states it passes through.
func (m *machine) admitRun() (release func(), err error) {
	if m.row.Held {
		return nil, refusal{errHeld(m.ref)}
	}
	mg, org := m.mg, m.ref.Org
	claim := func(n int) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.amendLocked(func() { m.standing.claims += n })
	}
	mg.mu.Lock()
	first := m.standing.claims == 0
	switch {
	case !first:
	case m.state() == Running:
		err = mg.cfg.Meter.CheckAllowance(org)
	default:
		err = m.admitWakeLocked()
	}
	if err == nil {
		claim(1)
	}
	mg.mu.Unlock()
	leave := func() {}
	if err == nil && first {
		if leave, err = mg.cfg.Meter.ClaimPlace(context.Background(), org, m.row.ID, m.state() == Running); err != nil {
			claim(-1)
		}
	}
	if err != nil {
		return nil, refusal{mg.cfg.Meter.Refused(org, err)}
	}
	m.standing.overDisk.Store(false)
	return func() {
		leave()
		claim(-1)
	}, nil
}

// mayWake says whether a wake is worth trying. It needs no turn.
func (m *machine) mayWake() bool {
	mg := m.mg
	mg.mu.Lock()
	may := !m.held() && m.admitWakeLocked() == nil
	mg.mu.Unlock()
	if may && mg.cfg.Store.Shared() {
		return mg.cfg.Meter.CheckPlaces(mg.closing, mg.cfg.Store.Read, m.ref.Org, m.info().ID, 1) == nil
	}
	return may
}

// admitWakeLocked needs the manager's mu.
func (m *machine) admitWakeLocked() error {
	if m.standing.overDisk.Load() {
		if err := m.mg.cfg.Meter.CheckOverrun(m.ref.Org, m.ref.Name); err != nil {
			return err
		}
	}
	return m.mg.admitRunningLocked(m.ref.Org, 1)
}

// wakeWhenAllowed is wake for those who cannot be told of a refusal.
func (m *machine) wakeWhenAllowed(ctx context.Context) error {
	err := m.wake(ctx)
	if refused(err) {
		m.oweWake()
		return nil
	}
	if isAbsence(err) { // the caller begins again, and must find the wake still owed
		m.oweWake()
	}
	return err
}

// oweWake has the machine woken as soon as the limits allow.
func (m *machine) oweWake() {
	m.standing.owed.Store(true)
	m.mg.limits.owing.add(m)
}

// Standing is how an organization stands against its limits.
type Standing struct {
	meter.Standing
	// Running counts the machines that are starting too, and those of builds.
	Running, Paused int
}

// Standing measures an organization. It wakes no machine.
func (mg *Manager) Standing(ctx context.Context, org string) (Standing, error) {
	return mg.standingOf(ctx, org, false)
}

func (mg *Manager) standingOf(ctx context.Context, org string, settle bool) (Standing, error) {
	err := errors.Join(mg.measure(ctx, org, settle), mg.cfg.Meter.Refresh(ctx, org))
	s := Standing{Standing: mg.cfg.Meter.Standing(org)}
	if mg.cfg.Store.Shared() {
		places, countErr := mg.cfg.Store.Read.CountPlaces(ctx, store.CountPlacesParams{Org: org})
		s.Running, s.Paused = int(places.Running), int(places.Paused)
		return s, errors.Join(err, countErr)
	}
	s.Running, s.Paused = mg.census.places(org)
	return s, err
}

// SetLimits changes an organization's limits. They hold for all that begins afterwards.
func (mg *Manager) SetLimits(ctx context.Context, org string, change func(*meter.Limits)) (Standing, error) {
	if err := mg.cfg.Meter.SetLimits(ctx, org, change); err != nil {
		return Standing{}, err
	}
	return mg.standingOf(ctx, org, mg.cfg.Meter.Limits(org).DiskBytes != meter.None)
}
