package guest

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

// OpenVolume readies a helper's one volume for the calls of Volume.
func (c *Client) OpenVolume(ctx context.Context) error {
	if err := c.SetClock(ctx); err != nil {
		return err
	}
	return c.tell(ctx, wire.Request{Op: wire.OpOpenVolume})
}

// Volume reaches the files of one volume. Paths start at its top, and links are followed
// only within it. The guest has synced a change when the call returns.
type Volume struct {
	c     *Client
	place int
}

// Volume returns the volume at a place in the machine's list.
func (c *Client) Volume(place int) Volume { return Volume{c, place} }

func (v Volume) request(op wire.Op, change wire.VolumeChange) (wire.Request, error) {
	if err := checkPath(wire.Path{Path: change.Path}); err != nil {
		return wire.Request{}, err
	}
	change.Place = v.place
	return wire.NewRequest(op, change)
}

func (v Volume) ask(ctx context.Context, op wire.Op, change wire.VolumeChange) (wire.VolumeEntry, error) {
	req, err := v.request(op, change)
	if err != nil {
		return wire.VolumeEntry{}, err
	}
	return ask[wire.VolumeEntry](ctx, v.c, req)
}

func inVolume(path string, depth int) wire.VolumeChange {
	return wire.VolumeChange{VolumePath: wire.VolumePath{Path: path, Depth: depth}}
}

// Stat describes a file.
func (v Volume) Stat(ctx context.Context, path string) (wire.VolumeEntry, error) {
	return v.ask(ctx, wire.OpVolumeStat, inVolume(path, 0))
}

// List describes what is in a directory, down to a depth, each directory before its entries.
func (v Volume) List(ctx context.Context, path string, depth int) ([]wire.VolumeEntry, error) {
	req, err := v.request(wire.OpVolumeList, inVolume(path, depth))
	if err != nil {
		return nil, err
	}
	return collect[wire.VolumeEntry](ctx, v.c, req)
}

// Read opens a regular file. The reader gives exactly size bytes, or an error. ctx covers
// the reading too.
func (v Volume) Read(ctx context.Context, path string) (_ io.ReadCloser, size int64, _ error) {
	req, err := v.request(wire.OpVolumeRead, inVolume(path, 0))
	if err != nil {
		return nil, 0, err
	}
	d, part, err := v.c.download(ctx, req)
	if err != nil {
		return nil, 0, err
	}
	if part.Size < 0 {
		d.Close()
		return nil, 0, malformed("a file of %d bytes", part.Size)
	}
	return &sized{ReadCloser: d, left: part.Size}, part.Size, nil
}

// Write makes a file of what r holds, whole or not at all: only if r ends with io.EOF.
func (v Volume) Write(ctx context.Context, change wire.VolumeChange, r io.Reader) (wire.VolumeEntry, error) {
	req, err := v.request(wire.OpVolumeWrite, change)
	if err != nil {
		return wire.VolumeEntry{}, err
	}
	return uploadFor[wire.VolumeEntry](ctx, v.c, req, r)
}

// MakeDir makes a directory.
func (v Volume) MakeDir(ctx context.Context, change wire.VolumeChange) (wire.VolumeEntry, error) {
	return v.ask(ctx, wire.OpVolumeMakeDir, change)
}

// Update sets a file's owner and mode.
func (v Volume) Update(ctx context.Context, change wire.VolumeChange) (wire.VolumeEntry, error) {
	return v.ask(ctx, wire.OpVolumeUpdate, change)
}

// Remove deletes a file or a tree.
func (v Volume) Remove(ctx context.Context, path string) error {
	_, err := v.ask(ctx, wire.OpVolumeRemove, inVolume(path, 0))
	return err
}
