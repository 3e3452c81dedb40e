package guest

import (
	"context"

	"github.com/roostvm/roost/internal/wire"
)

// Obstacles returns what stands in the way of saving a gVisor guest's memory. An
// agent that is too old to tell has none.
func (c *Client) Obstacles(ctx context.Context, query wire.ObstacleQuery) (wire.Obstacles, error) {
	found, err := askWith[wire.Obstacles](ctx, c, wire.OpObstacles, query)
	if isUnknownOp(err) {
		return wire.Obstacles{}, nil
	}
	return found, err
}
