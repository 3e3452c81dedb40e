package ssh

import (
	"context"
	"encoding/json"
	"maps"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
)

// The operations in the audit log. The first two are the API's too.
const (
	opRun      = "command.run"
	opProxy    = "port.proxy"
	opListen   = "port.listen"
	opTransfer = "file.transfer"
	opConnect  = "ssh.connect"
)

func entryOf(caller relay.Caller, machine, operation string) journal.Entry {
	return journal.Entry{
		Org: caller.Principal.Org, Actor: caller.Principal.Actor(), Via: caller.Via, Source: caller.Source,
		Operation: operation, Machine: machine, Detail: maps.Clone(caller.Detail),
	}
}

// trail is the audit of one operation in a machine.
type trail struct {
	*journal.Trail
	cfg       *Config
	stopTimer func() bool
}

// audit begins a trail. Call end.
func (c *connection) audit(operation, target string, detail journal.Detail) *trail {
	e := entryOf(c.caller, c.machine.Name, operation)
	e.Target = target
	maps.Copy(e.Detail, detail)
	t := c.Journal.Trail(e, false)
	return &trail{Trail: t, cfg: c.Config, stopTimer: t.StartIfLong()}
}

// end records the outcome, and returns what to tell the client of an error.
func (t *trail) end(ctx context.Context, err error) (message string) {
	t.stopTimer()
	defer t.End()
	if err == nil {
		return ""
	}
	f := t.cfg.explain(ctx, err)
	t.Change(func(e *journal.Entry) {
		e.Outcome, e.Error = f.outcome, f.code
		if e.Request != "" && ctx.Err() != nil {
			e.Outcome = journal.Failed // it was allowed, and then cut
		}
	})
	return f.message
}

// argumentsOf is what the user's shell gets for a line, in the API's form.
func argumentsOf(line string) string {
	text, _ := json.Marshal([]string{"-c", line}) // of strings
	return string(text)
}
