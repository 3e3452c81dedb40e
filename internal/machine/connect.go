package machine

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// Target is what a connection leads to, as seen from inside a machine.
type Target struct {
	// Host is the machine itself if empty or "localhost".
	Host string
	Port int
	// Patience is how long a closed port is tried again.
	Patience time.Duration
}

// Conn is a connection into a machine, which it keeps from being idle. A pause or
// hibernation that a user asks for freezes it, and the next write wakes the machine.
type Conn struct {
	*guest.Conn
	lease  *Lease
	open   context.Context
	cancel context.CancelFunc
}

// Connect makes a connection, which releases the lease when it is closed.
func (l *Lease) Connect(ctx context.Context, to Target) (*Conn, error) {
	const firstRetry, longestRetry = 5 * time.Millisecond, 200 * time.Millisecond
	giveUp := time.Now().Add(to.Patience)
	for delay := firstRetry; ; delay = min(2*delay, longestRetry) {
		conn, err := l.Guest().Dial(ctx, to.Host, to.Port)
		if err == nil {
			l.Attach()
			open, cancel := context.WithCancel(context.Background())
			return &Conn{Conn: conn, lease: l, open: open, cancel: cancel}, nil
		}
		if refusal, ok := errors.AsType[*wire.Error](err); !ok || refusal.Code != "ECONNREFUSED" || !time.Now().Before(giveUp) {
			return nil, err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (c *Conn) wake() error {
	if err := c.open.Err(); err != nil {
		return err
	}
	return c.lease.Wake(c.open)
}

func (c *Conn) Write(p []byte) (int, error) {
	if err := c.wake(); err != nil {
		return 0, errors.Join(err, c.Abort()) // or a Read would wait for ever
	}
	return c.Conn.Write(p)
}

// CloseWrite ends the data that goes in. A server may answer that, so it wakes the
// machine too.
func (c *Conn) CloseWrite() error {
	if err := c.wake(); err != nil {
		return errors.Join(err, c.Abort())
	}
	return c.Conn.CloseWrite()
}

// Close ends the connection and the lease.
func (c *Conn) Close() error {
	defer c.letGo()
	return c.Conn.Close()
}

// Abort is Close, except that the other end sees a reset.
func (c *Conn) Abort() error {
	defer c.letGo()
	return c.Conn.Abort()
}

func (c *Conn) letGo() {
	c.cancel()
	c.lease.Release()
}
