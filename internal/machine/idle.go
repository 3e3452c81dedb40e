package machine

import (
	"context"
	"runtime"
	"time"

	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/store"
)

// A machine that uses less than all of these is idle.
const (
	idleCPUShare  = 0.10      // of one core
	idleDiskRate  = 256 << 10 // bytes a second
	idleNetRate   = 16 << 10  // bytes a second
	leastCPUShare = 0.06      // on a crowded host; the runsc of an earlier release uses 0.04 while idle
)

const (
	// connectionPatience is how long an open outbound connection keeps a paused
	// machine from hibernating, which would cut it.
	connectionPatience = time.Hour
	// retrySleepAfter follows a sleep that failed.
	retrySleepAfter = time.Minute
)

// usage is what a run has used since it started.
type usage struct {
	at            time.Time
	cpu           time.Duration
	disk, network int64
}

func (r *run) usage() usage {
	// These fail only for a runtime that has just ended.
	cpu, _ := r.spec.Cgroup.CPUTime()
	read, written, _ := process.DiskIO(r.instance.PID())
	return usage{at: time.Now(), cpu: cpu, disk: read + written, network: r.gateway.Stats().Bytes}
}

// busySince reports whether more was used since before than an idle machine uses
// in the given time.
func (u usage) busySince(before usage, span time.Duration, cpuShare float64) bool {
	seconds := span.Seconds()
	return (u.cpu-before.cpu).Seconds() > cpuShare*seconds ||
		float64(u.disk-before.disk) > idleDiskRate*seconds ||
		float64(u.network-before.network) > idleNetRate*seconds
}

// quietSpell decides from samples whether a run is idle. It judges the whole quiet
// spell, so that a small burst does not restart it, and also the last interval,
// so that work which has only just begun is not paused.
type quietSpell struct {
	quietFrom, last usage
}

func (mt *quietSpell) idle(now usage, lastUsed time.Time, limit time.Duration, cpuShare float64) bool {
	last := mt.last
	mt.last = now
	if !mt.quietFrom.at.After(lastUsed) || now.busySince(mt.quietFrom, limit, cpuShare) {
		mt.quietFrom = now
	}
	return now.at.Sub(mt.quietFrom.at) >= limit && !now.busySince(last, now.at.Sub(last.at), cpuShare)
}

// cpuThreshold stays well below what a busy machine gets when all the running
// ones compete for the host.
func cpuThreshold(running int) float64 {
	return max(leastCPUShare, min(idleCPUShare, float64(runtime.NumCPU())/float64(4*max(running, 1))))
}

// observed is a machine with a runtime, as a watcher saw it.
type observed struct {
	*machine
	run      *run
	state    State
	inUse    bool // it has a lease, or an operation is under way
	sandbox  bool
	lastUsed time.Time
	pausedAt time.Time
}

func (mg *Manager) observe() (live []observed, running int) {
	machines := keysOf(&mg.census, &mg.census.live)
	live = make([]observed, 0, len(machines))
	for _, m := range machines {
		m.mu.Lock()
		if m.run != nil {
			live = append(live, observed{
				machine: m, run: m.run, state: m.state(), inUse: m.leases > 0 || len(m.turn) > 0,
				lastUsed: m.lastUsed, pausedAt: store.TimeOf(m.row.LastPausedAt), sandbox: m.row.Sandbox != "",
			})
			if m.state() == Running {
				running++
			}
		}
		m.mu.Unlock()
	}
	return live, running
}

// sleeper is the idle watcher's notes on one run.
type sleeper struct {
	quietSpell
	notBefore time.Time // the next attempt to hibernate
}

func (mg *Manager) watchIdleness() {
	interval := time.Second
	for _, limit := range []time.Duration{mg.cfg.Idle, mg.cfg.HibernateAfter} {
		if limit > 0 {
			interval = max(50*time.Millisecond, min(interval, limit/5))
		}
	}
	var notes map[*run]*sleeper
	mg.patrol(interval, func() time.Duration {
		rest := lull
		if running, _ := mg.census.activity(); running && mg.cfg.Idle > 0 {
			rest = 0
		}
		live, running := mg.observe()
		kept := map[*run]*sleeper{}
		for _, o := range live {
			wait := mg.untilSleepy(o)
			if rest = min(rest, wait); wait > 0 {
				continue
			}
			s := notes[o.run]
			if s == nil {
				s = &sleeper{}
			}
			kept[o.run] = s
			if !o.inUse && !o.heldAwake() && !o.heldForCron() {
				mg.considerSleep(o, s, cpuThreshold(running))
			}
		}
		notes = kept
		return rest
	})
}

// untilSleepy returns how long the machine is sure not to be put to sleep, or lull.
func (mg *Manager) untilSleepy(o observed) time.Duration {
	switch {
	case o.sandbox: // its timers must fire, and its deadline bounds it
	case o.state == Running && mg.cfg.Idle > 0:
		return 0
	case o.state == Paused && mg.cfg.HibernateAfter > 0:
		return mg.cfg.HibernateAfter - time.Since(o.pausedAt)
	}
	return lull
}

// considerSleep is for a machine that untilSleepy gives no more time.
func (mg *Manager) considerSleep(o observed, s *sleeper, cpuShare float64) {
	switch {
	case o.state == Running:
		if s.idle(o.run.usage(), mg.sinceThaw(o.lastUsed), mg.cfg.Idle, cpuShare) {
			s.quietSpell, s.notBefore = quietSpell{}, time.Time{}
			o.ifStillUnused("pause", o.pause)
		}
	case !o.run.starved.Load():
		limit := mg.cfg.HibernateAfter
		if o.run.gateway.Stats().Connections > 0 {
			limit = max(limit, connectionPatience)
		}
		if time.Since(o.pausedAt) >= limit && time.Now().After(s.notBefore) {
			s.notBefore = time.Now().Add(retrySleepAfter)
			o.ifStillUnused("hibernate", o.hibernateIdle)
		}
	}
}

// ifStillUnused puts the machine to sleep, unless something has happened to it
// since it was observed.
func (o observed) ifStillUnused(what string, sleep func(context.Context) error) {
	m := o.machine
	m.inBackground(what, func(ctx context.Context) error {
		if m.heldAwake() || m.heldForCron() {
			return nil
		}
		m.mu.Lock()
		unused := m.run == o.run && m.state() == o.state && m.leases == 0 && m.lastUsed.Equal(o.lastUsed)
		m.admitting = m.admitting && !unused
		m.mu.Unlock()
		if !unused {
			return nil
		}
		return sleep(ctx)
	})
}

// dataArrived resumes a machine that is paused, or pausing, when the outside
// world answers it.
func (m *machine) dataArrived() {
	m.mu.Lock()
	m.lastUsed = time.Now()
	awake := m.admitting
	m.mu.Unlock()
	if awake || m.rousing.Swap(true) {
		return
	}
	m.inBackground("resume for inbound data", func(ctx context.Context) error {
		m.rousing.Store(false)
		if m.state() != Paused || m.run.starved.Load() || m.standing.overDisk.Load() {
			return nil
		}
		return m.wakeWhenAllowed(ctx)
	})
}
