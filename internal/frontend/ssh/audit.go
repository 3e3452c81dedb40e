package ssh

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"strings"
	"sync"
	"time"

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

// longOperation is how long an operation may take before its start is recorded anyway,
// so that the server's death cannot hide it.
const longOperation = time.Second

func entryOf(caller relay.Caller, machine, operation string) journal.Entry {
	return journal.Entry{
		Org: caller.Principal.Org, Actor: caller.Principal.Actor(), Via: caller.Via, Source: caller.Source,
		Operation: operation, Machine: machine, Detail: maps.Clone(caller.Detail),
	}
}

// trail is the audit of one operation in a machine.
type trail struct {
	cfg   *Config
	began time.Time
	timer *time.Timer

	mu             sync.Mutex
	entry          journal.Entry
	started, ended bool
}

// audit begins a trail. Call end.
func (c *connection) audit(operation, target string, detail journal.Detail) *trail {
	t := &trail{cfg: c.Config, began: time.Now(), entry: entryOf(c.caller, c.machine.Name, operation)}
	t.entry.Target = target
	maps.Copy(t.entry.Detail, detail)
	t.timer = time.AfterFunc(longOperation, t.start)
	return t
}

// start records that the operation is under way, once.
func (t *trail) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.started || t.ended {
		return
	}
	t.started, t.entry.Request = true, strings.ToLower(rand.Text()[:12])
	e := t.entry
	e.Time, e.Outcome, e.Detail = t.began, journal.Started, maps.Clone(e.Detail)
	t.cfg.Journal.Audit(e)
}

func (t *trail) note(key, value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entry.Detail[key] = value
}

// end records the outcome, and returns what to tell the client of an error.
func (t *trail) end(ctx context.Context, err error) (message string) {
	t.timer.Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ended = true
	if err != nil {
		f := t.cfg.explain(ctx, err)
		message, t.entry.Outcome, t.entry.Error = f.message, f.outcome, f.code
		if t.started && ctx.Err() != nil {
			t.entry.Outcome = journal.Failed // it was allowed, and then cut
		}
	}
	if t.started {
		t.entry.Detail["duration"] = time.Since(t.began).Round(time.Millisecond).String()
	}
	t.cfg.Journal.Audit(t.entry)
	return message
}

// argumentsOf is what the user's shell gets for a line, in the API's form.
func argumentsOf(line string) string {
	text, _ := json.Marshal([]string{"-c", line}) // of strings
	return string(text)
}
