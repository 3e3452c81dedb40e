// Package cron runs the entries of a guest's crontabs, with the meaning that
// Debian's cron gives them, and says when the machine must be awake for them.
package cron

import (
	"context"
	"log"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// punctual is how late a run may be and still count as on time.
	punctual = 5 * time.Second
	// doubt is how long a later one waits for the host's word. Old memory sees the
	// clock jump before it hears whether it has woken or is a copy, which owes nothing.
	doubt = 10 * time.Second
)

// Config is what a Scheduler needs.
type Config struct {
	// Root is put before every path.
	Root string
	// Spawn starts a job. The files stay the caller's.
	Spawn func(cmd wire.Command, user account.User, files [3]int) (*proc.Process, error)
	// Reader returns the user who may read the log.
	Reader func() account.User
}

// Scheduler runs entries from its first Arrive until Stop.
type Scheduler struct {
	config Config
	now    func() time.Time
	log    *logFile
	status *status

	starting sync.Once
	poke     chan struct{}
	arrival  atomic.Pointer[arrival] // the latest, until a step has seen it
	stopped  atomic.Bool

	mu         sync.Mutex // held through a step, which may wait for the disk
	table      *table     // nil until the first arrival
	tz         string
	owesReboot bool
	bootedAt   time.Time // zero once the host has said what was missed before it
	stepped    time.Time // the latest time at which entries were looked at
	doubtEnds  time.Time // zero unless a late run is waiting
}

type arrival struct {
	tz          string
	newIdentity bool
}

// New must come before the guest's first command, which might start a cron daemon.
func New(config Config) *Scheduler {
	return &Scheduler{
		config: config, now: func() time.Time { return time.Now().Round(0) },
		log: &logFile{path: config.Root + logPath, reader: config.Reader}, status: newStatus(),
		poke: make(chan struct{}, 1), owesReboot: claimReboot(config.Root),
	}
}

// Arrive says that the clock is right, after a boot, a copy or a wake. env is the
// machine's. It does not wait.
func (s *Scheduler) Arrive(env []string, newIdentity bool) {
	s.noteArrival(env, newIdentity)
	s.starting.Do(func() { go s.loop() })
	s.nudge()
}

func (s *Scheduler) noteArrival(env []string, newIdentity bool) {
	unseen := s.arrival.Load()
	s.arrival.Store(&arrival{tz: lookup(env, "TZ"), newIdentity: newIdentity || unseen != nil && unseen.newIdentity})
}

// Stop keeps any more jobs from starting.
func (s *Scheduler) Stop() {
	s.stopped.Store(true)
	s.nudge()
}

// State answers the host.
func (s *Scheduler) State(ctx context.Context, query wire.CronQuery) (wire.CronState, error) {
	if query.After == 0 {
		s.step(&query)
	}
	return s.status.await(ctx, query.After)
}

// step reads the crontabs and starts what is due. query is the host's, if it
// asked. It returns when the next step must come at the latest.
func (s *Scheduler) step(query *wire.CronQuery) (again time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.now()
	again = now.Truncate(time.Minute).Add(time.Minute)
	defer func() {
		// The end of PID 1 would be the end of the machine.
		if cause := recover(); cause != nil {
			log.Printf("panic in cron: %v\n%s", cause, debug.Stack())
		}
	}()
	arrived := s.arrival.Swap(nil)
	if s.stopped.Load() || s.table == nil && arrived == nil {
		return again
	}
	s.reload(now, arrived)
	certain := arrived != nil
	if query != nil && !s.bootedAt.IsZero() {
		s.owe(query.Due)
		certain, s.bootedAt = true, time.Time{}
	}
	if first := s.firstDue(); certain || first.IsZero() || now.Sub(first) <= punctual {
		s.doubtEnds = time.Time{}
	} else if s.doubtEnds.IsZero() || now.Sub(s.doubtEnds) > punctual { // the second: it has slept again
		s.doubtEnds = now.Add(doubt)
		s.nudge() // for the loop to set its timer
	}
	if now.Before(s.doubtEnds) {
		return s.doubtEnds
	}
	s.doubtEnds = time.Time{}
	s.runDue(now)
	return again
}

// reload reads the crontabs. An entry that is still there keeps its next run, and
// any other counts from now.
func (s *Scheduler) reload(now time.Time, arrived *arrival) {
	old, afresh := s.table, false
	if old == nil {
		old, s.bootedAt = &table{}, now
	}
	if arrived != nil {
		s.tz, afresh = arrived.tz, arrived.newIdentity
	}
	if afresh && s.table != nil {
		s.bootedAt = time.Time{} // a copy
	}
	if afresh || s.stepped.Sub(now) >= correction {
		afresh, s.stepped = true, now
	}
	from := later(s.stepped, now.Add(-punctual))
	s.stepped = later(s.stepped, now)
	s.table = readTable(s.config.Root, s.tz)

	type identity struct{ file, text string }
	known := map[identity]time.Time{}
	if !afresh && old.zoneData == s.table.zoneData {
		for _, e := range old.entries {
			known[identity{e.file, e.text}] = e.next
		}
	}
	for _, e := range s.table.entries {
		var ok bool
		if e.next, ok = known[identity{e.file, e.text}]; !ok && !e.atBoot {
			e.next = e.schedule.next(from, s.table.zone)
		}
	}
	for _, problem := range s.table.problems {
		if !slices.Contains(old.problems, problem) {
			s.logf(now, "%s", problem)
		}
	}
}

// owe makes those entries due that had a run between a time and the boot. The
// host's record may be older than the last run, which the disk knows of.
func (s *Scheduler) owe(since time.Time) {
	if since.IsZero() || since.After(s.bootedAt) {
		return
	}
	from := later(since.Add(-time.Second), readStamp(s.config.Root))
	for _, e := range s.table.entries {
		if e.atBoot {
			continue
		}
		if missed := e.schedule.next(from, s.table.zone); !missed.IsZero() && missed.Before(e.next) {
			e.next = missed
		}
	}
}

func (s *Scheduler) firstDue() (first time.Time) {
	for _, e := range s.table.entries {
		if !e.next.IsZero() && (first.IsZero() || e.next.Before(first)) {
			first = e.next
		}
	}
	return first
}

// runDue starts each entry that is due once, however many runs it has missed.
func (s *Scheduler) runDue(now time.Time) {
	var due []*entry
	for _, e := range s.table.entries {
		if e.atBoot && s.owesReboot {
			s.start(e, now)
		} else if !e.next.IsZero() && !e.next.After(now) {
			due = append(due, e)
		}
	}
	s.owesReboot = false
	if len(due) > 0 {
		if err := writeStamp(s.config.Root, now); err != nil {
			s.logf(now, "a crash may repeat these runs: %v", err)
		}
		daemon := findDaemon(s.config.Root)
		for _, e := range due {
			if daemon == 0 {
				s.start(e, now)
			}
			e.next = e.schedule.next(now, s.table.zone)
		}
		if daemon != 0 {
			s.leaveTo(daemon, now)
		}
	}
	// Only now that the jobs are on record, or the host could see a gap to sleep in.
	s.status.setNext(s.firstDue())
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// lookup returns the last value of a variable.
func lookup(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}
