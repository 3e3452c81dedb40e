package e2b

import (
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

// longRequest is how long a request may take before its start is recorded, so that the
// server's death cannot hide it.
const longRequest = time.Second

// trail is the audit of one request. It records nothing of strangers, who could fill any
// log, and of plain reads only the refusals.
type trail struct {
	records *journal.Journal
	began   time.Time
	always  bool

	mu sync.Mutex
	// entry has no organization until the caller is known.
	entry          journal.Entry
	started, ended bool
}

func (a *api) newTrail(rt route) *trail {
	return &trail{
		records: a.Journal, began: time.Now(), always: rt.inside || !strings.HasPrefix(rt.pattern, http.MethodGet),
		entry: journal.Entry{Via: journal.ViaE2B, Operation: rt.operation, Detail: journal.Detail{}},
	}
}

func (t *trail) change(f func(*journal.Entry)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(&t.entry)
}

func (t *trail) begin(r request) {
	caller := relay.CallerAt(r.Request, r.principal, journal.ViaE2B)
	t.change(func(e *journal.Entry) {
		e.Org, e.Actor, e.Source = r.principal.Org, r.principal.Actor(), caller.Source
		maps.Copy(e.Detail, caller.Detail)
	})
}

// about names what the request acts on, besides a sandbox.
func (r request) about(target string) { r.trail.change(func(e *journal.Entry) { e.Target = target }) }

// aboutMachine names the machine that the request acts on, where the path does not.
func (r request) aboutMachine(name string) {
	r.trail.change(func(e *journal.Entry) { e.Machine = name })
}

// note adds a detail to the request's audit entry. It must be no secret.
func (r request) note(key, value string) {
	r.trail.change(func(e *journal.Entry) { e.Detail[key] = value })
}

func (t *trail) succeed() { t.change(func(e *journal.Entry) { e.Outcome = journal.OK }) }

func (t *trail) refuse() { t.change(func(e *journal.Entry) { e.Outcome = journal.Refused }) }

func (t *trail) fail(f failure) {
	t.change(func(e *journal.Entry) {
		e.Error = string(f.kind)
		if f.kind == fault.Unauthorized || f.kind == fault.Forbidden || f.kind == fault.OverLimit {
			e.Outcome = journal.Refused
		} else if e.Outcome == "" {
			e.Outcome = journal.Failed
		}
	})
}

// watch records the start of a request that turns out to be long.
func (t *trail) watch() (stop func()) {
	if !t.always {
		return func() {}
	}
	timer := time.AfterFunc(longRequest, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.ended {
			return
		}
		t.started, t.entry.Request = true, strings.ToLower(rand.Text()[:12])
		e := t.entry
		e.Time, e.Outcome = t.began, journal.Started
		t.records.Audit(e)
	})
	return func() { timer.Stop() }
}

func (t *trail) conclude() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	e := t.entry
	if e.Org == "" || !t.always && e.Outcome != journal.Refused {
		return
	}
	if e.Outcome == "" { // the handler has panicked, which is how an answer is broken off
		e.Outcome, e.Error = journal.Failed, "interrupted"
	}
	if t.started {
		e.Detail["duration"] = time.Since(t.began).Round(time.Millisecond).String()
	}
	t.records.Audit(e)
}
