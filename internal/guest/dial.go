package guest

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// slotPatience lets a burst of connections queue for the slots of those before it.
const slotPatience = 5 * time.Second

// Conn is a connection to something in a guest. Closing it never waits for the guest.
type Conn struct{ *wire.Pipe }

func newConn(call *call) *Conn { return &Conn{wire.NewPipe(callConn{call.conn, call})} }

// callConn is a call's stream, which gives the call's slot back when it is closed.
type callConn struct {
	net.Conn
	call *call
}

func (c callConn) Close() error {
	c.call.close()
	return nil
}

// Dial connects from inside the guest, to the guest itself if host is empty. A
// closed port is a *wire.Error with the code ECONNREFUSED, and too many open
// connections one with EAGAIN.
func (c *Client) Dial(ctx context.Context, host string, port int) (*Conn, error) {
	call, err := c.openLasting(ctx, c.connections, "connections", wire.OpDial, wire.Dial{Host: host, Port: port})
	if err != nil {
		return nil, err
	}
	if err := call.reply(ctx, &struct{}{}); err != nil {
		call.close()
		return nil, err
	}
	return newConn(call), nil
}

// openLasting starts a call that lasts as long as a client likes. No slot may ever
// come free, so the wait for one is short.
func (c *Client) openLasting(ctx context.Context, slots chan struct{}, what string, op wire.Op, args any) (*call, error) {
	req, err := wire.NewRequest(op, args)
	if err != nil {
		return nil, err
	}
	if len(slots) < cap(slots) {
		return c.openAmong(ctx, slots, req)
	}
	queueing, cancel := context.WithTimeout(ctx, slotPatience)
	defer cancel()
	call, err := c.openAmong(queueing, slots, req)
	if err != nil && queueing.Err() != nil && ctx.Err() == nil {
		err = &wire.Error{Code: "EAGAIN", Message: fmt.Sprintf("the machine has %d open %s, which is the limit; close some", cap(slots), what)}
	}
	return call, err
}
