package guest

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/wire"
)

// UserFiles makes file calls on behalf of one user, who gets what they make. Relative paths
// start at that user's home.
type UserFiles struct {
	client *Client
	user   string
}

// FilesOf returns the file calls of a user, or with "" of the machine's own.
func (c *Client) FilesOf(user string) UserFiles { return UserFiles{c, user} }

func (f UserFiles) at(path string) wire.UserPath { return wire.UserPath{Path: path, User: f.user} }

// Stat describes a file.
func (f UserFiles) Stat(ctx context.Context, path string) (wire.Details, error) {
	return askWith[wire.Details](ctx, f.client, wire.OpUserStat, f.at(path))
}

// MakeDir makes a directory and its parents. It fails with EEXIST if the directory is there.
func (f UserFiles) MakeDir(ctx context.Context, path string) (wire.Details, error) {
	return askWith[wire.Details](ctx, f.client, wire.OpUserMakeDir, f.at(path))
}

// List describes what is in a directory, to a depth and in lexical order.
func (f UserFiles) List(ctx context.Context, path string, depth int) ([]wire.Details, error) {
	return collectWith[wire.Details](ctx, f.client, wire.OpUserList, wire.UserList{UserPath: f.at(path), Depth: depth})
}

// Move renames a file or a tree, and makes the parents of its new name.
func (f UserFiles) Move(ctx context.Context, path, dest string) (wire.Details, error) {
	return askWith[wire.Details](ctx, f.client, wire.OpUserMove, wire.UserMove{UserPath: f.at(path), Dest: dest})
}

// Remove removes a file or a tree, if there is one.
func (f UserFiles) Remove(ctx context.Context, path string) error {
	return f.client.tellWith(ctx, wire.OpUserRemove, f.at(path))
}

// Read is ReadFileFrom.
func (f UserFiles) Read(ctx context.Context, path string, offset int64) (io.ReadCloser, wire.Entry, error) {
	req, err := wire.NewRequest(wire.OpUserRead, wire.UserRead{UserPath: f.at(path), FileStart: wire.FileStart{Offset: offset}})
	if err != nil {
		return nil, wire.Entry{}, err
	}
	req.Path.Path = path // to be checked
	return f.client.downloadFrom(ctx, req, offset)
}

// Write replaces a file and its metadata, whole or not at all: only if r ends with io.EOF.
func (f UserFiles) Write(ctx context.Context, path string, metadata map[string]string, r io.Reader) (wire.Entry, error) {
	if err := checkPath(wire.Path{Path: path}); err != nil {
		return wire.Entry{}, err
	}
	req, err := wire.NewRequest(wire.OpUserWrite, wire.UserWrite{UserPath: f.at(path), Metadata: metadata})
	if err != nil {
		return wire.Entry{}, err
	}
	return f.client.upload(ctx, req, r)
}

// DirWatch follows the changes in a directory. It must be closed.
type DirWatch struct{ call *call }

// Watch returns once the directory is watched. ctx covers only that. w's User is set here.
func (f UserFiles) Watch(ctx context.Context, w wire.UserWatch) (*DirWatch, error) {
	w.User = f.user
	call, err := f.client.openAnswered(ctx, wire.OpUserWatch, w, &struct{}{})
	if err != nil {
		return nil, err
	}
	return &DirWatch{call}, nil
}

// Next waits for a change. After an error, the watch is good only for closing.
func (w *DirWatch) Next(ctx context.Context) (change wire.DirChange, err error) {
	m, err := await(ctx, w.call.next)
	if err == nil {
		err = decode(m, wire.KindItem, &change)
	}
	return change, err
}

// Close ends the watch.
func (w *DirWatch) Close() { w.call.close() }

// AddWatcher starts a watch that the guest keeps, and returns its id. w's User is set here.
func (f UserFiles) AddWatcher(ctx context.Context, w wire.UserWatch) (string, error) {
	w.User = f.user
	return askWith[string](ctx, f.client, wire.OpAddWatcher, w)
}

// TakeChanges returns all that a watcher has seen since the last call.
func (c *Client) TakeChanges(ctx context.Context, watcher string) ([]wire.DirChange, error) {
	return collectWith[wire.DirChange](ctx, c, wire.OpTakeChanges, watcher)
}

// RemoveWatcher ends a watcher.
func (c *Client) RemoveWatcher(ctx context.Context, watcher string) error {
	return c.tellWith(ctx, wire.OpRemoveWatcher, watcher)
}
