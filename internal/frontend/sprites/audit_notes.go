package sprites

import (
	"cmp"
	"context"
	"sync"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
)

// notes are what handlers add to a request's audit entry.
type notes struct {
	mu     sync.Mutex
	target string
	detail journal.Detail
	// These are of the first error that the client was told of.
	outcome journal.Outcome
	code    string
}

type notesKey struct{}

// withNotes calls f with the request's notes, if it is audited.
func withNotes(ctx context.Context, f func(*notes)) {
	if n, ok := ctx.Value(notesKey{}).(*notes); ok {
		n.mu.Lock()
		defer n.mu.Unlock()
		f(n)
	}
}

// about names what the request acts on in its audit entry, where the path does not.
func (r request) about(target string) {
	withNotes(r.Context(), func(n *notes) { n.target = target })
}

// note adds a detail to the request's audit entry. It must be no secret.
func (r request) note(key, value string) {
	withNotes(r.Context(), func(n *notes) {
		if n.detail == nil {
			n.detail = journal.Detail{}
		}
		n.detail[key] = value
	})
}

// noteFailure records an error that a client is told of, also within a stream.
func noteFailure(ctx context.Context, err error, f failure) {
	withNotes(ctx, func(n *notes) {
		if n.outcome != "" {
			return
		}
		n.outcome, n.code = journal.Failed, cmp.Or(f.Code, f.Error)
		if n.code == f.Message { // a guest's words
			n.code = string(fault.Internal)
		}
		switch fault.KindOf(err) {
		case fault.Unauthorized, fault.Forbidden, fault.OverLimit:
			n.outcome = journal.Refused
		}
	})
}
