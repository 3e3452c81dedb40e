package e2b

import (
	"maps"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

// trail is the audit of one request.
type trail struct{ *journal.Trail }

// newTrail records only the refusals of plain reads. A handler that panics, which is how
// an answer is broken off, leaves the outcome that it begins with.
func (a *api) newTrail(rt route) trail {
	entry := journal.Entry{Via: journal.ViaE2B, Operation: rt.operation, Outcome: journal.Failed, Error: "interrupted"}
	return trail{a.Journal.Trail(entry, !rt.inside && strings.HasPrefix(rt.pattern, http.MethodGet))}
}

// begin comes once the caller is known.
func (t trail) begin(r request) {
	caller := relay.CallerAt(r.Request, r.principal, journal.ViaE2B)
	t.Change(func(e *journal.Entry) {
		e.Org, e.Actor, e.Source = r.principal.Org, r.principal.Actor(), caller.Source
		maps.Copy(e.Detail, caller.Detail)
	})
}

func (t trail) succeed() { t.Change(func(e *journal.Entry) { e.Outcome, e.Error = journal.OK, "" }) }

func (t trail) refuse() { t.Change(func(e *journal.Entry) { e.Outcome = journal.Refused }) }

func (t trail) fail(f failure) {
	t.Change(func(e *journal.Entry) {
		if e.Error = string(f.kind); f.kind == fault.Unauthorized || f.kind == fault.Forbidden || f.kind == fault.OverLimit {
			e.Outcome = journal.Refused
		}
	})
}

// about names what the request acts on, besides a sandbox.
func (r request) about(target string) { r.trail.About(target) }

// aboutMachine names the machine that the request acts on, where the path does not.
func (r request) aboutMachine(name string) {
	r.trail.Change(func(e *journal.Entry) { e.Machine = name })
}

// note adds a detail to the request's audit entry. It must be no secret.
func (r request) note(key, value string) { r.trail.Note(key, value) }
