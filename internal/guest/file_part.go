package guest

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

// ReadFileFrom opens a regular file at an offset. The reader gives exactly the bytes
// from there up to the entry's Size, or an error. ctx covers the reading too.
func (c *Client) ReadFileFrom(ctx context.Context, path wire.Path, offset int64) (io.ReadCloser, wire.Entry, error) {
	req, err := wire.NewRequest(wire.OpReadFile, wire.FileStart{Offset: offset})
	if err != nil {
		return nil, wire.Entry{}, err
	}
	req.Path = path
	return c.downloadFrom(ctx, req, offset)
}

func (c *Client) downloadFrom(ctx context.Context, req wire.Request, offset int64) (io.ReadCloser, wire.Entry, error) {
	d, part, err := c.download(ctx, req)
	if err != nil {
		return nil, wire.Entry{}, err
	}
	if offset = min(offset, part.Size); part.Offset < 0 || part.Offset > offset {
		d.Close()
		return nil, wire.Entry{}, malformed("a file of %d bytes, from byte %d", part.Size, part.Offset)
	}
	rest := &sized{ReadCloser: d, left: part.Size - part.Offset}
	// An older agent starts at the first byte.
	if _, err := io.CopyN(io.Discard, rest, offset-part.Offset); err != nil {
		d.Close()
		return nil, wire.Entry{}, err
	}
	return rest, part.Entry, nil
}
