package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// ReplayVolume has a helper VM replay the journal of its one volume.
func (c *Client) ReplayVolume(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpReplayVolume})
}
