package sprites

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relay"
)

// longRequest is how long a request that is no stream may take before its start is
// recorded, so that the server's death cannot hide it.
const longRequest = time.Second

// observed serves a private route of the API, and counts and audits its requests.
func (a *api) observed(rt route) http.Handler {
	// To look inside a machine is audited too.
	audited := rt.method != http.MethodGet || rt.action == auth.Exec || operationOf(rt, journal.ViaAPI).changes
	return a.counted(rt, a.audited(rt, journal.ViaAPI, audited, a.admitted))
}

// observedInside serves a route of the machines' sockets, and audits its requests.
func (a *api) observedInside(rt route) http.Handler {
	return a.audited(rt, journal.ViaSocket, rt.method != http.MethodGet, a.asCaller)
}

// counted times each request until its answer begins, since a stream may never end.
func (a *api) counted(rt route, h http.Handler) http.Handler {
	if a.Journal.Metrics == nil {
		return h
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		observed := &observedWriter{ResponseWriter: w, streaming: func() {}, answered: func(status int) {
			if !forward.Answered(r.Context()) {
				a.Journal.Metrics.Request(rt.method, rt.path, status, time.Since(began))
			}
		}}
		h.ServeHTTP(observed, r)
		observed.begin(http.StatusOK)
	})
}

// trail is the audit of one request. The mutex of its notes guards what its handler
// and its timer share.
type trail struct {
	notes
	records *journal.Journal
	began   time.Time
	admit   admission
	// entry is set once the request has been admitted or refused.
	entry          journal.Entry
	started, ended bool
}

type trailKey struct{}

func trailOf(r request) *trail { return r.Context().Value(trailKey{}).(*trail) }

// audited records the refusals of known principals, and with all set every other
// request of theirs. It records nothing of strangers, who could fill any log.
func (a *api) audited(rt route, via string, all bool, admit func(route) handler) http.Handler {
	op, inner := operationOf(rt, via), rt
	if all {
		inner.handle = func(w http.ResponseWriter, r request) error {
			t := trailOf(r)
			t.entry = a.entryOf(op, via, r)
			defer time.AfterFunc(longRequest, t.start).Stop()
			if !op.late {
				w = &observedWriter{ResponseWriter: w, answered: func(int) {}, streaming: t.start}
			}
			return rt.handle(w, r)
		}
	}
	admitted := admit(inner)
	served := a.serve(func(w http.ResponseWriter, r request) error {
		r.admit = &trailOf(r).admit
		return admitted(w, r)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		t := &trail{records: a.Journal.Records, began: time.Now(), notes: notes{operation: op, arguments: a.Journal.Arguments}}
		defer t.records.Hold()()
		req = req.WithContext(context.WithValue(withNotesOf(req.Context(), &t.notes), trailKey{}, t))
		interrupted := true
		defer func() {
			if p := t.admit.principal; p.Org != "" {
				a.conclude(t, rt, via, all, request{Request: req, principal: p}, interrupted)
			}
		}()
		served.ServeHTTP(w, req)
		interrupted = false
	})
}

func (a *api) conclude(t *trail, rt route, via string, all bool, r request, interrupted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	if forward.Answered(r.Context()) {
		if t.outcome, t.code = journal.Failed, forward.Moved; !t.started {
			return
		}
	}
	if t.code == string(fault.NotFound) && t.entry.Operation == "" && a.disguised(rt, r) {
		t.outcome = journal.Refused
	}
	if !all && t.outcome != journal.Refused {
		return
	}
	if t.entry.Operation == "" {
		t.entry = a.entryOf(t.operation, via, r)
	}
	if t.started {
		if cause := context.Cause(r.principal.Valid()); cause != nil {
			t.outcome, t.code = journal.Failed, string(fault.KindOf(cause))
		}
	}
	if interrupted && t.outcome == "" {
		t.outcome, t.code = journal.Failed, "interrupted"
	}
	e := t.entryLocked()
	e.Org = r.principal.Org // another, if the request deleted its own
	if e.Outcome, e.Error = t.outcome, t.code; t.started {
		e.Detail["duration"] = time.Since(t.began).Round(time.Millisecond).String()
	}
	t.records.Audit(e)
}

// disguised reports whether a request that was told of no such thing was in truth refused.
func (a *api) disguised(rt route, r request) bool {
	if !r.principal.May(rt.action) {
		return true
	}
	if asked := cmp.Or(r.PathValue("org"), r.Header.Get(orgHeader)); asked != "" && asked != r.principal.Org {
		return true
	}
	if !strings.HasPrefix(rt.path, one) {
		return false
	}
	info, err := a.Guard.Machines.Get(r.Context(), machine.Ref{Org: r.principal.Org, Name: r.PathValue("name")})
	return err == nil && !r.principal.Sees(info.Name, info.Labels)
}

// start records that the request is under way, once.
func (t *trail) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started || t.ended {
		return
	}
	t.started, t.entry.Request = true, strings.ToLower(rand.Text()[:12])
	e := t.entryLocked()
	e.Time, e.Outcome = t.began, journal.Started
	t.records.Audit(e)
}

// entryLocked returns the entry with what the handler has noted so far.
func (t *trail) entryLocked() journal.Entry {
	e := t.entry
	e.Machine, e.Target, e.Detail = cmp.Or(t.machine, e.Machine), cmp.Or(t.target, e.Target), maps.Clone(e.Detail)
	maps.Copy(e.Detail, t.detail)
	return e
}

// entryOf returns what is known of a request before its handler has run.
func (a *api) entryOf(op operation, via string, r request) journal.Entry {
	p := r.principal
	e := journal.Entry{
		Org: p.Org, Via: via, Operation: op.name, Detail: journal.Detail{},
		Actor: p.Actor(),
	}
	if via == journal.ViaAPI {
		caller, relayed := relay.CallerOf(r.Context())
		if !relayed {
			caller = relay.CallerAt(r.Request, p, via)
		}
		e.Via, e.Source = caller.Via, caller.Source
		maps.Copy(e.Detail, caller.Detail)
	} else if r.caller().Repeated {
		e.Detail["repeated"] = "true"
	}
	op.describe(&e, r, a.Journal.Arguments)
	return e
}
