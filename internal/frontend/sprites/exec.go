package sprites

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// answerLimit bounds the time that a guest may take over a simple request.
	answerLimit = 2 * time.Minute
	// defaultRunAfterDisconnect applies to a command without a terminal.
	defaultRunAfterDisconnect = 10 * time.Second
	maxAttachmentName         = 64
)

// execQuery holds the parameters of a start or an attach.
type execQuery struct {
	session string // to attach to; empty starts command
	command wire.Command
	attach  wire.Attach
	stdin   *bool // nil means yes with a terminal and no without
	detach  bool
	ports   bool // the client is told of the command's ports
}

func (q execQuery) wantsStdin(tty bool) bool {
	if q.stdin == nil {
		return tty
	}
	return *q.stdin
}

// resumes reports whether the client comes back to a command that it followed.
func (q execQuery) resumes() bool {
	return q.session != "" && q.attach.Client != "" && q.attach.Offset != nil
}

func parseExecQuery(p *jsonapi.Params) (execQuery, error) {
	q := execQuery{
		session: cmp.Or(p.Get("id"), p.Get("session_id")),
		command: parseCommand(p),
		attach:  wire.Attach{Client: p.Get("attachment")},
		detach:  p.Flag("detach", false),
	}
	// Watching costs the guest a poll, and roost's own client has no use for it.
	q.ports = p.Flag("ports", q.attach.Client == "")
	if p.Get("stdin") != "" {
		q.stdin = new(p.Flag("stdin", false))
	}
	q.command.Stdin = q.wantsStdin(q.command.TTY)
	if p.Get("offset") != "" {
		q.attach.Offset = new(p.Count("offset", math.MaxInt64))
	}
	if name := q.attach.Client; len(name) > maxAttachmentName || strings.ContainsFunc(name, notPlain) {
		p.Fail("attachment must be at most %d printable ASCII characters", maxAttachmentName)
	}
	limit := defaultRunAfterDisconnect
	if p.Flag("detachable", false) || q.command.TTY || q.detach {
		limit = 0
	}
	q.command.MaxRunAfterDisconnect = p.Duration("max_run_after_disconnect", limit)
	return q, p.Err
}

func notPlain(r rune) bool { return r < ' ' || r > '~' }

func parseCommand(p *jsonapi.Params) wire.Command {
	c := wire.Command{
		Path:    p.Get("path"),
		Args:    p.Values["cmd"],
		Env:     p.Values["env"],
		Dir:     p.Get("dir"),
		User:    p.Get("user"),
		Shell:   p.Flag("shell", false),
		Log:     p.Flag("log", false),
		TTY:     p.Flag("tty", false),
		Rows:    uint16(p.Count("rows", math.MaxUint16)),
		Cols:    uint16(p.Count("cols", math.MaxUint16)),
		Timeout: p.Duration("timeout", 0),
	}
	c.OwnShell = p.Flag("own_shell", false)
	for _, pair := range c.Env {
		if strings.Index(pair, "=") < 1 {
			p.Fail("env must be KEY=VALUE, not %.50q", pair)
		}
	}
	for _, s := range slices.Concat(c.Args, c.Env, []string{c.Path, c.Dir}) {
		if strings.ContainsRune(s, 0) {
			p.Fail("a command's arguments, environment and directory cannot hold a NUL byte")
		}
	}
	return c
}

// getExec is three routes in one: a start, an attach and the list of sessions.
func (a *api) getExec(w http.ResponseWriter, r request) error {
	if !wantsWebSocket(r) {
		return a.listSessions(w, r)
	}
	return a.getSession(w, r)
}

func (a *api) getSession(w http.ResponseWriter, r request) error {
	q, err := parseExecQuery(jsonapi.ParseParams(r.URL.RawQuery))
	if err != nil {
		return err
	}
	q.session = cmp.Or(r.PathValue("id"), q.session)
	if q.detach {
		return fault.New(fault.Invalid, "a detached command is started with POST, not over a WebSocket")
	}
	// The command starts before the upgrade, so that a failure has a status. The
	// upgrade must then not fail for a reason that was plain beforehand.
	if err := checkHandshake(r); err != nil {
		return err
	}
	cmd, err := a.join(r, q)
	if err != nil {
		return err
	}
	a.serveSocket(w, r, cmd, q)
	return nil
}

// attached is a command that a client follows, and the hold on its machine.
type attached struct {
	*guest.Session
	lease    *machine.Lease
	released atomic.Bool
}

// join starts a command or attaches to one. The caller releases it.
func (a *api) join(r request, q execQuery) (*attached, error) {
	lease, err := a.leaseFor(r, q)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	var session *guest.Session
	if q.session == "" {
		session, err = lease.Guest().Start(ctx, q.command, q.attach)
	} else {
		session, err = lease.Guest().Attach(ctx, q.session, q.attach)
	}
	if err != nil {
		lease.Release()
		return nil, err
	}
	lease.Attach()
	return &attached{Session: session, lease: lease}, nil
}

// leaseFor wakes the machine, but does not boot one to look for a session in it.
func (a *api) leaseFor(r request, q execQuery) (*machine.Lease, error) {
	if q.session != "" {
		stopped, err := a.stopped(r)
		switch {
		case err != nil:
			return nil, err
		case stopped && q.resumes():
			return nil, guest.ErrLost
		case stopped:
			return nil, fault.New(fault.NotFound, "machine %q is stopped, so it has no session %.30q", r.ref().Name, q.session)
		}
	}
	return a.Machines.Use(r.Context(), r.ref())
}

func (a *api) stopped(r request) (bool, error) {
	info, err := a.Machines.Get(r.Context(), r.ref())
	return info.State == machine.Stopped, err
}

// askGuest wakes the machine for one simple request.
func askGuest[T any](a *api, r request, ask func(*guest.Client, context.Context) (T, error)) (answer T, _ error) {
	lease, err := a.Machines.Use(r.Context(), r.ref())
	if err != nil {
		return answer, err
	}
	defer lease.Release()
	ctx, cancel := context.WithTimeout(r.Context(), answerLimit)
	defer cancel()
	return ask(lease.Guest(), ctx)
}

// wakeError is a failure to wake the machine of an attached command.
type wakeError struct{ error }

// awake wakes the machine, and then sends. Only input and signals wake a machine
// that was put to sleep under an attached command.
func (c *attached) awake(ctx context.Context, send func() error) error {
	if c.released.Load() {
		return guest.ErrDetached
	}
	if err := c.lease.Wake(ctx); err != nil {
		return wakeError{err}
	}
	return send()
}

func (c *attached) write(ctx context.Context, p []byte) error {
	return c.awake(ctx, func() error {
		_, err := c.Write(p)
		return err
	})
}

func (c *attached) endInput(ctx context.Context) error { return c.awake(ctx, c.CloseStdin) }

func (c *attached) signal(ctx context.Context, name string) error {
	return c.awake(ctx, func() error { return c.Signal(name) })
}

// release lets go of the command and its machine. With keepPlace, the agent holds
// the command's output for a while, for the client to come back to.
func (c *attached) release(keepPlace bool) {
	c.released.Store(true)
	if keepPlace {
		_ = c.Abandon() // cannot fail
	} else {
		_ = c.Close() // cannot fail
	}
	c.lease.Release()
}
