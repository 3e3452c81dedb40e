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
	call, err := c.openWith(ctx, op, args)
	if err != nil {
		return nil, err
	}
	if err := call.reply(ctx, reply); err != nil {
		call.close()
		return nil, err
	}
	next := func() (wire.Message, error) { return await(ctx, call.next) }
	return &download{DataReader: wire.DataReader{Next: next}, call: call}, nil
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
	_, err := askWith[struct{}](ctx, c, wire.OpBind, bind)
	return err
}

// EndStep kills all the guest's processes, undoes every Bind, and keeps the
// directories in /run for the image.
func (c *Client) EndStep(ctx context.Context) error {
	return c.tell(ctx, wire.Request{Op: wire.OpEndStep})
}
