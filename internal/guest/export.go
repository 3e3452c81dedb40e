package guest

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

// PackChanges has a helper VM pack what a lent disk changes in its image. A cut stream
// is an error. ctx covers the reading too.
func (c *Client) PackChanges(ctx context.Context, disk wire.Disk) (_ io.ReadCloser, beside wire.Packing, _ error) {
	changes, err := c.downloadWith(ctx, wire.OpPackChanges, disk, &beside)
	return changes, beside, err
}
