package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// GrowDisk has a guest that mounts its own disk extend the filesystem to size.
func (c *Client) GrowDisk(ctx context.Context, size int64) error {
	return c.tellWith(ctx, wire.OpGrowDisk, size)
}
