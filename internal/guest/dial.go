package guest

import (
	"context"
	"net"

	"github.com/roostvm/roost/internal/wire"
)

// Conn is a connection to something in a guest. Closing it never waits for the guest.
type Conn struct{ *wire.Pipe }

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
// closed port is a *wire.Error with the code ECONNREFUSED.
func (c *Client) Dial(ctx context.Context, host string, port int) (*Conn, error) {
	call, err := c.openWith(ctx, wire.OpDial, wire.Dial{Host: host, Port: port})
	if err != nil {
		return nil, err
	}
	if err := call.reply(ctx, &struct{}{}); err != nil {
		call.close()
		return nil, err
	}
	return &Conn{wire.NewPipe(callConn{call.conn, call})}, nil
}
