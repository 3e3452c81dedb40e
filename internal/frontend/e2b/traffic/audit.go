package traffic

import (
	"cmp"
	"net/http"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

// opAttach also stands for the routes that have no operation, when they are refused.
const opAttach = "session.attach"

// trail is the audit of one request by a known principal.
type trail struct{ *journal.Trail }

func (rt *Router) newTrail(caller relay.Caller, machine, operation string) trail {
	return trail{rt.Journal.Trail(journal.Entry{
		Org: caller.Principal.Org, Actor: caller.Principal.Actor(), Via: caller.Via, Source: caller.Source,
		Operation: cmp.Or(operation, opAttach), Machine: machine, Detail: caller.Detail,
	}, operation == "")}
}

// failed records the first error that the client is told of.
func (t trail) failed(f failure) {
	refusal := f.status == http.StatusUnauthorized || f.status == http.StatusForbidden || f.status == http.StatusTooManyRequests
	t.Change(func(e *journal.Entry) {
		if e.Outcome != "" {
			return
		}
		e.Outcome, e.Error = journal.Failed, f.audited
		if refusal && !f.fromGuest && e.Request == "" {
			e.Outcome = journal.Refused
		}
	})
}
