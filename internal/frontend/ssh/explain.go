package ssh

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"unicode"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/wire"
)

// interrupted is the audit log's code for what a client has left unfinished.
const interrupted fault.Kind = "interrupted"

var (
	errClientGone = fault.New(interrupted, "the client has gone")
	errLost       = fault.New(fault.Gone, "the machine was stopped, restored or destroyed, or it crashed")
	errMoved      = fault.New(fault.Gone, "the machine has moved to another node; connect again")
	errHomeLost   = fault.New(fault.Unavailable, "the connection to the machine's node was lost; connect again, and see: roost node list")
)

// failure is an error as a client and the audit log get it.
type failure struct {
	message, code string
	outcome       journal.Outcome
}

// explain is the one place where errors become words for a client. It logs those whose
// own words may hold details of the host. Once ctx has ended, its cause is the error.
func (cfg *Config) explain(ctx context.Context, err error) failure {
	err = cmp.Or(context.Cause(ctx), err)
	if errors.Is(err, guest.ErrLost) {
		err = errLost
	}
	if e, ok := errors.AsType[*fault.Error](err); ok {
		f := failure{e.Message, string(e.Kind), journal.Failed}
		if e.Count != nil {
			f.code = cmp.Or(e.Count.Code, f.code)
		}
		if e.Kind == fault.Unauthorized || e.Kind == fault.Forbidden || e.Kind == fault.OverLimit {
			f.outcome = journal.Refused
		}
		return f
	}
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return failure{e.Message, e.Code, journal.Failed}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return failure{"the machine does not answer; if that lasts, restart it", "timeout", journal.Failed}
	}
	cfg.Log.Error("an SSH request failed", "error", err)
	return failure{"the server failed; its log has the cause", string(fault.Internal), journal.Failed}
}

// ownLine marks a message as roost's, and makes it safe for a terminal: parts of it
// may be a guest's or another user's.
func ownLine(message string) string {
	return "roost: " + strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, message)
}
