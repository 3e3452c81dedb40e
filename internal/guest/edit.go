package guest

import (
	"context"
	"slices"

	"github.com/roostvm/roost/internal/wire"
)

// Rename moves a file or a tree, across filesystems too, and returns both names
// as absolute paths.
func (c *Client) Rename(ctx context.Context, t wire.Transfer) (wire.Affected, error) {
	return askWith[wire.Affected](ctx, c, wire.OpRename, t)
}

// Report tells what a call has made or changed.
type Report struct {
	// Files may be cut short. Count and Bytes cover all.
	Files []wire.Affected
	Count int
	Bytes int64
}

// Copy copies a file or a tree, and reports each file and link.
func (c *Client) Copy(ctx context.Context, t wire.Transfer) (Report, error) {
	return c.report(ctx, wire.OpCopy, t)
}

// Chmod sets the permission bits of a file or a tree.
func (c *Client) Chmod(ctx context.Context, change wire.Chmod) (Report, error) {
	return c.report(ctx, wire.OpChmod, change)
}

// Chown sets the owner of a file or a tree.
func (c *Client) Chown(ctx context.Context, change wire.Chown) (Report, error) {
	return c.report(ctx, wire.OpChown, change)
}

func (c *Client) report(ctx context.Context, op wire.Op, args any) (Report, error) {
	items, err := collectWith[wire.Affected](ctx, c, op, args)
	var r Report
	for _, item := range items {
		r.Count += max(item.Unlisted, 1)
		r.Bytes += item.Bytes
	}
	r.Files = slices.DeleteFunc(items, func(item wire.Affected) bool { return item.Unlisted > 0 })
	return r, err
}

// FileWatch follows changes to files. It must be closed.
type FileWatch struct {
	// Paths are those that were asked for, made absolute.
	Paths []string
	call  *call
}

// WatchFiles returns once the paths are watched. ctx covers only that.
func (c *Client) WatchFiles(ctx context.Context, w wire.WatchFiles) (*FileWatch, error) {
	var paths []string
	call, err := c.openAnswered(ctx, wire.OpWatchFiles, w, &paths)
	if err != nil {
		return nil, err
	}
	return &FileWatch{Paths: paths, call: call}, nil
}

var fileEventKinds = []string{wire.FileCreated, wire.FileWritten, wire.FileRemoved, wire.FileRenamed, wire.FileChmod, wire.FileMissed}

// Next waits for an event. After an error, the watch is good only for closing.
func (w *FileWatch) Next(ctx context.Context) (event wire.FileEvent, err error) {
	m, err := await(ctx, w.call.next)
	if err == nil {
		err = decode(m, wire.KindItem, &event)
	}
	if err == nil && !slices.Contains(fileEventKinds, event.Kind) {
		err = malformed("an unknown kind of file event")
	}
	return event, err
}

// Close ends the watch.
func (w *FileWatch) Close() { w.call.close() }
