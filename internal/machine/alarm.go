package machine

import (
	"context"
	"errors"
	"runtime"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// resumeLead and startLead are how long before a cron entry a paused machine is
	// resumed, and one without a runtime is started.
	resumeLead = 3 * time.Second
	startLead  = 15 * time.Second
	// crowdLead is added for each machine, per CPU, that starts for the same minute.
	crowdLead = 2 * time.Second
	maxLead   = 5 * time.Minute
	// startPatience is how long a machine is kept awake for an entry that is due.
	startPatience = time.Minute
	// jobPatience is how long it is then kept awake for a job that looks idle.
	jobPatience = time.Hour
	// maxRingDelay bounds the doubling delay between wakes for the same entry.
	maxRingDelay = 10 * time.Minute

	// reportInterval bounds how often a guest can have its record written.
	reportInterval = 250 * time.Millisecond
	// reportTimeout is how long a sleep waits for the guest's last report.
	reportTimeout = 5 * time.Second
)

// alarm is what is known of a machine's cron entries, beside the time of the next,
// which is the record's WakeAt. It needs the machine's mu.
type alarm struct {
	link   *link // that the report came over
	report wire.CronState

	ringing bool      // a wake is under way
	rungFor time.Time // the latest due time that it was woken for
	rungAt  time.Time // when the latest wake ended
	delay   time.Duration
}

// wantsRing reports whether to wake a sleeping machine. A machine that crashes or
// cannot start is tried ever more slowly.
func (a *alarm) wantsRing(now, due time.Time, lead time.Duration) bool {
	if due.IsZero() || a.ringing || now.Before(due.Add(-lead)) {
		return false
	}
	return due.After(a.rungFor) || !now.Before(a.rungAt.Add(a.delay))
}

// rang records the end of a wake.
func (a *alarm) rang(now, due time.Time) {
	a.delay = min(2*a.delay, maxRingDelay)
	if due.After(a.rungFor) {
		// A guest that names one past minute after another gains nothing by it.
		a.rungFor, a.delay = latest(due, now), time.Second
	}
	a.ringing, a.rungAt = false, now
}

// holds reports whether idleness must leave the machine in its state.
func (a *alarm) holds(now, due time.Time, state State) bool {
	if state != Running {
		return !due.IsZero() && due.Sub(now).Abs() < startLead+startPatience // no time to hibernate
	}
	if now.Before(a.report.Started.Add(jobPatience)) {
		return true
	}
	if due.IsZero() {
		return false
	}
	if !due.After(a.rungFor) {
		return now.Before(latest(due, a.rungAt).Add(startPatience))
	}
	return now.After(due.Add(-resumeLead)) && now.Before(due.Add(startPatience))
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// heldForCron reports whether an entry is about to run, or its job is running.
func (m *machine) heldForCron() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.alarm.link != m.link {
		m.alarm.link, m.alarm.report = nil, wire.CronState{}
	}
	return m.alarm.holds(time.Now(), store.TimeOf(m.row.WakeAt), m.state())
}

// followAlarms keeps the record in step with the guest's crontabs.
func (m *machine) followAlarms(l *link) {
	for version := uint64(0); ; {
		report, err := m.askCron(l.closed, l, version)
		if err == nil && m.hearCron(l, report) {
			_ = m.inTurn(l.closed, func(ctx context.Context) error { // fails only at the link's end
				m.recordAlarm(ctx, l)
				return nil
			})
		}
		pause := reportInterval
		if version = report.Version; err != nil {
			pause = 10 * reportInterval
		} else if version == 0 {
			return // the agent runs no entries
		}
		select {
		case <-time.After(pause):
		case <-l.closed.Done():
			return
		}
	}
}

// askCron gives the zero state for an agent that is too old for cron.
func (m *machine) askCron(ctx context.Context, l *link, after uint64) (wire.CronState, error) {
	m.mu.Lock()
	due := store.TimeOf(m.row.WakeAt)
	m.mu.Unlock()
	report, err := l.agent.Cron(ctx, wire.CronQuery{After: after, Due: due})
	if refusal, ok := errors.AsType[*wire.Error](err); ok && refusal.Code == "ENOSYS" {
		err = nil
	}
	return report, err
}

// hearCron keeps a report, unless a later one has overtaken it, and says whether
// the record is now behind.
func (m *machine) hearCron(l *link, report wire.CronState) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.link != l {
		return false
	}
	if m.alarm.link != l || report.Version > m.alarm.report.Version {
		m.alarm.link, m.alarm.report = l, report
	}
	return !m.alarm.report.Next.Equal(store.TimeOf(m.row.WakeAt))
}

// recordAlarm writes the latest report to the record.
func (m *machine) recordAlarm(ctx context.Context, l *link) {
	m.mu.Lock()
	current, next := m.link == l && m.alarm.link == l, m.alarm.report.Next
	m.mu.Unlock()
	row := m.row
	if row.WakeAt = 0; !next.IsZero() {
		row.WakeAt = next.UnixMilli()
	}
	if current && row.WakeAt != m.row.WakeAt {
		m.follow(ctx, row)
	}
}

// beforeSleep learns of an entry that was added a moment ago.
func (m *machine) beforeSleep(ctx context.Context) {
	if m.state() != Running {
		return
	}
	err := m.run.ask(ctx, reportTimeout, func(ctx context.Context) error {
		report, err := m.askCron(ctx, m.link, 0)
		if err == nil {
			m.hearCron(m.link, report)
		}
		return err
	})
	if err != nil {
		m.log.Warn("the guest did not report its cron entries before it slept", "error", err)
	}
	m.recordAlarm(ctx, m.link)
}

// stoppedOnRequest keeps cron from starting a machine that its user has stopped.
func (m *machine) stoppedOnRequest(row *store.Machine) { row.WakeAt = 0 }

// watchAlarms wakes machines in time for their entries.
func (mg *Manager) watchAlarms() {
	starts := make(chan struct{}, 2*runtime.NumCPU())
	mg.patrol(time.Second, func() time.Duration {
		all := keysOf(&mg.census, &mg.census.alarmed)
		crowd, rest := map[int64]int{}, lull
		for _, m := range all {
			m.mu.Lock()
			if !m.state().live() {
				crowd[m.row.WakeAt]++
			}
			if m.state() != Running && !m.row.Held {
				rest = min(rest, time.Until(store.TimeOf(m.row.WakeAt))-maxLead)
			}
			m.mu.Unlock()
		}
		if rest > 0 {
			return rest
		}
		for _, m := range all {
			m.mu.Lock()
			state, wakeAt := m.state(), m.row.WakeAt
			ring := state != Running && !m.row.Held && m.alarm.wantsRing(time.Now(), store.TimeOf(wakeAt), leadFor(state, crowd[wakeAt], runtime.NumCPU()))
			m.alarm.ringing = m.alarm.ringing || ring
			m.mu.Unlock()
			if ring && state == Paused {
				mg.spawn(func() { m.ring(wakeAt) })
			} else if ring {
				mg.spawn(func() {
					if !m.fetchForAlarm(wakeAt) {
						return
					}
					starts <- struct{}{}
					defer func() { <-starts }()
					m.ring(wakeAt)
				})
			}
		}
		return 0
	})
}

// leadFor returns how early to wake a machine, which is one of so many to start.
func leadFor(state State, crowd, cpus int) time.Duration {
	if state == Paused {
		return resumeLead
	}
	return min(startLead+time.Duration(crowd/cpus)*crowdLead, maxLead)
}

// fetchForAlarm comes before a place among the starts, which a slow object store would keep
// from other machines. A failure, which the fetch logs, counts as a wake.
func (m *machine) fetchForAlarm(wakeAt int64) bool {
	if m.backup.job == nil || !m.mayWake() {
		return true
	}
	err := m.inTurn(m.mg.closing, func(ctx context.Context) error { return m.needToStart(ctx, hibernationOf(m.row)) })
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.alarm.rang(time.Now(), store.TimeOf(wakeAt))
	}
	return err == nil
}

func (m *machine) ring(wakeAt int64) {
	if m.mg.closing.Err() != nil {
		return
	}
	if !m.mayWake() { // the next look tries again, so the entry runs as soon as the limit lets it
		m.mu.Lock()
		defer m.mu.Unlock()
		m.alarm.ringing = false
		return
	}
	err := m.inTurn(m.mg.closing, func(ctx context.Context) error {
		if m.row.WakeAt != wakeAt { // it was stopped or woken meanwhile
			return nil
		}
		return m.wake(ctx)
	})
	if refused(err) {
		m.log.Warn("a cron entry waits", "cause", err)
	} else if err != nil && m.mg.closing.Err() == nil && fault.KindOf(err) != fault.NotFound {
		m.log.Error("cannot wake for a cron entry", "error", err)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.alarm.rang(time.Now(), store.TimeOf(wakeAt))
}
