package sandbox

import (
	"context"
	"runtime"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
)

const (
	// MaxTimeout is the longest timeout.
	MaxTimeout = 365 * 24 * time.Hour

	// lookInterval is how often deadlines are compared with the wall clock. Timers would
	// stand still in a suspended host.
	lookInterval = 200 * time.Millisecond
	// retryAfter follows a kill or a pause that failed.
	retryAfter = time.Minute
)

func (sv *Service) watchDeadlines(ctx context.Context) {
	saves := make(chan struct{}, 2*runtime.NumCPU())
	ticker := time.NewTicker(lookInterval)
	defer ticker.Stop()
	for {
		sv.mu.Lock()
		now := time.Now()
		for _, e := range sv.timed {
			if s := e.Sandbox; !e.expiring && s.needsExpiry(now) && !now.Before(e.notBefore) {
				e.expiring = true
				sv.working.Go(func() { sv.expire(ctx, e, s, saves) })
			}
		}
		ticks, timing := ticker.C, sv.timing
		if len(sv.timed) == 0 {
			ticks = nil
		} else {
			timing = nil
		}
		sv.mu.Unlock()
		select {
		case <-ticks:
		case <-timing:
		case <-ctx.Done():
			return
		}
	}
}

// timeLocked brings timed up to date with one sandbox.
func (sv *Service) timeLocked(id string) {
	e := sv.byID[id]
	if e == nil || e.Paused() && !e.unsaved() {
		delete(sv.timed, id)
		return
	}
	if sv.timed == nil {
		sv.timed = map[string]*entry{}
	}
	sv.timed[id] = e
	select {
	case sv.timing <- struct{}{}:
	default:
	}
}

func (s Sandbox) unsaved() bool { return s.State == machine.Running || s.State == machine.Paused }

// needsExpiry is true of a paused sandbox too, while its memory has not been saved.
func (s Sandbox) needsExpiry(now time.Time) bool { return s.overdue(now) || s.Paused() && s.unsaved() }

// expire takes a place among the saves only for a pause, so that no kill waits for those.
func (sv *Service) expire(ctx context.Context, e *entry, s Sandbox, saves chan struct{}) {
	if s.overdue(time.Now()) && s.Sandbox.PausesAtDeadline() {
		select {
		case saves <- struct{}{}:
			defer func() { <-saves }()
		case <-ctx.Done():
			return
		}
	}
	err := sv.cfg.Machines.ExpireSandbox(ctx, s.Ref())
	if err != nil && ctx.Err() == nil && fault.KindOf(err) != fault.NotFound {
		sv.cfg.Log.Error("cannot end a sandbox at its timeout", "machine", s.Name, "error", err)
	}
	sv.mu.Lock()
	defer sv.mu.Unlock()
	e.expired(err, time.Now())
}

// expired puts off the next attempt if this one has left work undone, and nobody has
// given the sandbox a new timeout since.
func (e *entry) expired(err error, now time.Time) {
	if e.expiring = false; e.needsExpiry(now) && (err != nil || e.Paused()) {
		e.notBefore = now.Add(retryAfter)
	}
}

// mayEnd reports whether p may bring about a sandbox's end: it could destroy the machine,
// or it chose the first timeout.
func mayEnd(p auth.Principal, s Sandbox) bool {
	return p.TokenID == s.CreatorToken || p.Authorize(auth.Destroy, guard.Target(s.Info)) == nil
}

// SetTimeout moves a running sandbox's deadline to so long from now.
func (sv *Service) SetTimeout(ctx context.Context, p auth.Principal, s Sandbox, timeout time.Duration) error {
	return sv.explain(s, sv.cfg.Machines.ChangeSandbox(ctx, s.Ref(), func(record *machine.Sandbox) error {
		return setDeadline(record, time.Now().Add(timeout), mayEnd(p, s))
	}))
}

// Extend is SetTimeout, but leaves a deadline that is later.
func (sv *Service) Extend(ctx context.Context, s Sandbox, timeout time.Duration) error {
	return sv.explain(s, sv.cfg.Machines.ChangeSandbox(ctx, s.Ref(), func(record *machine.Sandbox) error {
		return setDeadline(record, later(record.Deadline, time.Now().Add(timeout)), false)
	}))
}

func setDeadline(record *machine.Sandbox, to time.Time, mayEnd bool) error {
	switch {
	case record.Held:
		// E2B's SDKs expect this kind.
		return fault.New(fault.NotFound, "sandbox %s is paused, and has no timeout; resume it with Sandbox.connect, which takes one", record.ID)
	case to.Before(record.Deadline) && !record.PausesAtDeadline() && !mayEnd:
		return fault.New(fault.Forbidden, "a shorter timeout kills the sandbox sooner, which needs the action %q or the token that created it", auth.Destroy)
	}
	record.Deadline = to
	return nil
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
