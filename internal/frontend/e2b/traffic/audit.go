package traffic

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

const (
	// longRequest is how long a request may take before its start is recorded anyway, so
	// that the server's death cannot hide it.
	longRequest = time.Second
	// opAttach also stands for the routes that have no operation, when they are refused.
	opAttach = "session.attach"
)

// trail is the audit of one request by a known principal. Strangers, who could fill any
// log, leave none.
type trail struct {
	records *journal.Journal
	began   time.Time
	// quiet keeps all but a refusal out of the log.
	quiet bool

	mu             sync.Mutex
	entry          journal.Entry
	started, ended bool
}

func (rt *Router) newTrail(caller relay.Caller, machine, operation string) *trail {
	return &trail{records: rt.Journal, began: time.Now(), quiet: operation == "", entry: journal.Entry{
		Org: caller.Principal.Org, Actor: caller.Principal.Actor(), Via: caller.Via, Source: caller.Source,
		Operation: cmp.Or(operation, opAttach), Machine: machine, Detail: caller.Detail,
	}}
}

// about names what the request acts on.
func (t *trail) about(target string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entry.Target = target
}

// note adds a detail, which must be no secret.
func (t *trail) note(key, value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entry.Detail[key] = value
}

// failed records the first error that the client is told of.
func (t *trail) failed(f failure) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entry.Outcome != "" {
		return
	}
	t.entry.Outcome, t.entry.Error = journal.Failed, f.audited
	refusal := f.status == http.StatusUnauthorized || f.status == http.StatusForbidden || f.status == http.StatusTooManyRequests
	if refusal && !f.fromGuest && !t.started {
		t.entry.Outcome = journal.Refused
	}
}

// start records that the request is under way, once.
func (t *trail) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.quiet || t.started || t.ended {
		return
	}
	t.started, t.entry.Request = true, strings.ToLower(rand.Text()[:12])
	e := t.entry
	e.Time, e.Outcome, e.Error, e.Detail = t.began, journal.Started, "", maps.Clone(e.Detail)
	t.records.Audit(e)
}

// end records the outcome.
func (t *trail) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended = true; t.quiet && t.entry.Outcome != journal.Refused {
		return
	}
	if t.started {
		t.entry.Detail["duration"] = time.Since(t.began).Round(time.Millisecond).String()
	}
	t.records.Audit(t.entry)
}
