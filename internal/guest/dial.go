package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// Conn is a connection to something in a guest.
type Conn struct {
	*wire.Pipe
	call *call
}

// Close ends both directions, without waiting for the guest.
func (c *Conn) Close() error {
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
	return &Conn{Pipe: wire.NewPipe(call.conn), call: call}, nil
}
