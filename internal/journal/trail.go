package journal

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"
)

// longRequest is how long a request may take before its start is recorded, so that the
// server's death cannot hide it.
const longRequest = time.Second

// Trail is the audit of one request, which any goroutine may add to. It records nothing
// while its entry has no organization: strangers could fill any log.
type Trail struct {
	records *Journal
	began   time.Time
	quiet   bool

	mu    sync.Mutex
	entry Entry
	ended bool
}

// Trail begins one. A quiet one records only a refusal. Call End.
func (j *Journal) Trail(e Entry, quiet bool) *Trail {
	if e.Detail == nil {
		e.Detail = Detail{}
	}
	return &Trail{records: j, began: time.Now(), quiet: quiet, entry: e}
}

// Change edits the entry. Its Request is set once the start has been recorded.
func (t *Trail) Change(f func(*Entry)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f(&t.entry)
}

// About names what the request acts on, besides a machine.
func (t *Trail) About(target string) { t.Change(func(e *Entry) { e.Target = target }) }

// Note adds a detail, which must be no secret.
func (t *Trail) Note(key, value string) { t.Change(func(e *Entry) { e.Detail[key] = value }) }

// Start records that the request is under way, once.
func (t *Trail) Start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.quiet || t.ended || t.entry.Org == "" || t.entry.Request != "" {
		return
	}
	t.entry.Request = strings.ToLower(rand.Text()[:12])
	e := t.entry
	e.Time, e.Outcome, e.Error = t.began, Started, ""
	t.records.Audit(e)
}

// StartIfLong calls Start if the request turns out to be long.
func (t *Trail) StartIfLong() (stop func() bool) { return time.AfterFunc(longRequest, t.Start).Stop }

// End records the outcome.
func (t *Trail) End() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended = true; t.entry.Org == "" || t.quiet && t.entry.Outcome != Refused {
		return
	}
	if t.entry.Request != "" {
		t.entry.Detail["duration"] = time.Since(t.began).Round(time.Millisecond).String()
	}
	t.records.Audit(t.entry)
}
