package sprites

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/journal"
)

// notes are what handlers add to a request's audit entry.
type notes struct {
	operation operation
	arguments bool // of commands are kept

	mu              sync.Mutex
	machine, target string
	detail          journal.Detail
	// These are of the first error that the client was told of.
	outcome journal.Outcome
	code    string
}

type notesKey struct{}

func withNotesOf(ctx context.Context, n *notes) context.Context {
	n.detail = journal.Detail{}
	return context.WithValue(ctx, notesKey{}, n)
}

// withNotes calls f with the request's notes, if it has any.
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
	withNotes(r.Context(), func(n *notes) { n.detail[key] = value })
}

// noteChange says what a setting was, and what it is to be.
func (r request) noteChange(from, to any) {
	r.note("from", jsonText(from))
	r.note("to", jsonText(to))
}

func jsonText(v any) string {
	text, _ := json.Marshal(v) // of plain structs
	return string(text)
}

// zeroJSON matches the value of a field that was not sent.
var zeroJSON = regexp.MustCompile(`^(null|0|false|\{("\w+":"",?)*\})$`)

// noteBody takes from a request's body the fields that its operation lists. It gets
// the body as it was decoded, since JSON has many ways to spell one field.
func noteBody(ctx context.Context, body any) {
	withNotes(ctx, func(n *notes) {
		if n.operation.body == "" {
			return
		}
		var fields map[string]json.RawMessage
		_ = json.Unmarshal([]byte(jsonText(body)), &fields) // what is no object has no fields
		e := journal.Entry{Machine: n.machine, Target: n.target, Detail: n.detail}
		take(&e, n.operation.body, n.arguments, func(name string) string {
			text := string(fields[name])
			if zeroJSON.MatchString(text) {
				return ""
			}
			_ = json.Unmarshal(fields[name], &text) // what is no string stays JSON
			return text
		})
		n.machine, n.target = e.Machine, e.Target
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
		} else if n.code == string(fault.Internal) && ctx.Err() != nil {
			n.code = "interrupted"
		}
		switch fault.KindOf(err) {
		case fault.Unauthorized, fault.Forbidden, fault.OverLimit:
			n.outcome = journal.Refused
		}
	})
}

func (r request) noteExit(exit guest.Event) { r.note("exit_code", strconv.Itoa(exit.ExitCode)) }

// notedOutput notes the exit of a command that is followed over HTTP.
type notedOutput struct {
	outputWriter
	r request
}

func (o notedOutput) exit(event guest.Event) error {
	o.r.noteExit(event)
	return o.outputWriter.exit(event)
}

// noteWatched adds the paths of a subscription to the target.
func noteWatched(ctx context.Context, paths []string) {
	withNotes(ctx, func(n *notes) {
		if len(n.target) < maxSubscribeMessage {
			n.target = strings.TrimSpace(n.target + " " + strings.Join(paths, " "))
		}
	})
}
