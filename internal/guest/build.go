package guest

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

// ReadTree packs files of the root filesystem. A cut stream is an error, and so is
// a source that is missing. ctx covers the reading too.
func (c *Client) ReadTree(ctx context.Context, from wire.ReadTree) (io.ReadCloser, error) {
	return c.downloadWith(ctx, wire.OpReadTree, from, &wire.Entry{})
}

// downloadWith makes a call whose reply is followed by data.
func (c *Client) downloadWith(ctx context.Context, op wire.Op, args, reply any) (io.ReadCloser, error) {
	call, err := c.openAnswered(ctx, op, args, reply)
	if err != nil {
		return nil, err
	}
	return newDownload(ctx, call), nil
}

// WriteTree unpacks such an archive into the root filesystem.
func (c *Client) WriteTree(ctx context.Context, to wire.WriteTree, archive io.Reader) error {
	req, err := wire.NewRequest(wire.OpWriteTree, to)
	if err == nil {
		_, err = c.upload(ctx, req, archive)
	}
	return err
}

// Bind mounts one of the guest's paths on another, until EndStep.
func (c *Client) Bind(ctx context.Context, bind wire.Bind) error {
	return c.tellWith(ctx, wire.OpBind, bind)
}

// EndStep kills all the guest's processes, undoes every Bind, and keeps the
// directories in /run for the image.
func (c *Client) EndStep(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpEndStep})
}
