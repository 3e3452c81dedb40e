package relay

import (
	"context"
	"net"
	"sync"
)

// arrivals is the listener of a Relay. It knows its open connections, since
// http.Server forgets those that became WebSockets.
type arrivals struct {
	next   chan *conn
	closed context.Context
	close  context.CancelFunc
	open   sync.Map // of *conn
}

func newArrivals() *arrivals {
	a := &arrivals{next: make(chan *conn)}
	a.closed, a.close = context.WithCancel(context.Background())
	return a
}

// add closes c if it fails.
func (a *arrivals) add(ctx context.Context, c *conn) error {
	a.open.Store(c, struct{}{})
	if a.closed.Err() == nil { // or Close may have missed it
		select {
		case a.next <- c:
			return nil
		case <-a.closed.Done():
		case <-ctx.Done():
			c.Close()
			return ctx.Err()
		}
	}
	c.Close()
	return net.ErrClosed
}

func (a *arrivals) Accept() (net.Conn, error) {
	select {
	case c := <-a.next:
		return c, nil
	case <-a.closed.Done():
		return nil, net.ErrClosed
	}
}

func (a *arrivals) Close() error {
	a.close()
	for c := range a.open.Range {
		c.(*conn).Close()
	}
	return nil
}

func (a *arrivals) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "relay"} }

type conn struct {
	net.Conn
	caller   Caller
	arrivals *arrivals
}

func (c *conn) Close() error {
	c.arrivals.open.Delete(c)
	return c.Conn.Close()
}
