package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// Accept waits for a request on the guest's API socket, and returns its connection.
func (c *Client) Accept(ctx context.Context) (*Conn, wire.Caller, error) {
	var caller wire.Caller
	call, err := c.open(ctx, wire.Request{Op: wire.OpAccept})
	if err != nil {
		return nil, wire.Caller{}, err
	}
	if err = call.reply(ctx, &caller); err == nil {
		_, err = await(ctx, func() (struct{}, error) { return struct{}{}, call.send(wire.Message{Kind: wire.KindReply}) })
	}
	if err != nil {
		call.close()
		return nil, wire.Caller{}, err
	}
	return newConn(call), caller, nil
}
