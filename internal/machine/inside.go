package machine

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// What one machine's API socket may cost the host.
const (
	maxCallers = 32
	// Requests are taken one for each callerInterval, after a burst.
	callerInterval = 5 * time.Millisecond
	callerBurst    = 100
	// acceptRetry follows a failure to take one.
	acceptRetry = 250 * time.Millisecond
)

// Caller is a connection from a machine's API socket, and the right of that
// machine to act on itself. Who calls is known from the link alone.
type Caller struct {
	*guest.Conn
	// These are the guest's word, and grant nothing.
	wire.Caller

	m      *machine
	link   *link
	bootID string
	// working holds a value during each of the link's operations. A guest thus has
	// one place in the queue for its turn, and cannot keep a stop waiting.
	working chan struct{}
	release func()
}

// Close ends the connection, and lets the machine open another.
func (c *Caller) Close() error {
	c.release()
	return c.Conn.Close()
}

// Context ends when the caller's memory is stopped, replaced or put away, which is
// before its name can pass to another machine. Every call made for it needs this.
func (c *Caller) Context() context.Context { return c.link.closed }

// Info describes the calling machine.
func (c *Caller) Info() Info { return c.m.info() }

// serveInside passes the link's callers to Callers, until the link ends.
func (m *machine) serveInside(l *link) {
	ctx := l.closed
	slots, working := make(chan struct{}, maxCallers), make(chan struct{}, 1)
	for due := (time.Time{}); waitUntil(ctx, due); due = due.Add(callerInterval) {
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		conn, caller, err := l.agent.Accept(ctx)
		if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == "ENOSYS" {
			return // an agent from before the socket
		} else if err != nil {
			<-slots
			due = time.Now().Add(acceptRetry)
			continue
		}
		if earliest := time.Now().Add(-callerBurst * callerInterval); due.Before(earliest) {
			due = earliest
		}
		c := &Caller{
			Conn: conn, Caller: caller, m: m, link: l, bootID: m.info().BootID,
			working: working, release: sync.OnceFunc(func() { <-slots }),
		}
		select {
		case m.mg.callers <- c:
		case <-ctx.Done():
			c.Close()
		}
	}
}

// Callers returns a listener whose connections are each a *Caller, from any of the
// machines. Each carries one request.
func (mg *Manager) Callers() net.Listener {
	l := callerListener{callers: mg.callers}
	l.closed, l.cancel = context.WithCancel(mg.closing)
	return l
}

type callerListener struct {
	callers <-chan *Caller
	closed  context.Context
	cancel  context.CancelFunc
}

func (l callerListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.callers:
		return c, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l callerListener) Close() error {
	l.cancel()
	return nil
}

func (callerListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "/.sprite/api.sock"} }
