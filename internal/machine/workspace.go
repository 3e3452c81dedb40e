package machine

import (
	"os"
	"path/filepath"
)

// Workspace is a directory of the host in which an image is made. Only root can
// reach it, and one that outlives its server goes at the next start.
type Workspace struct {
	mg  *Manager
	dir string
}

// Workspace makes an empty workspace, which the caller must close.
func (mg *Manager) Workspace() (*Workspace, error) {
	parent := mg.cfg.Blobs.WorkDir()
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	return &Workspace{mg: mg, dir: dir}, nil
}

// Dir is the workspace's path.
func (w *Workspace) Dir() string { return w.dir }

// Room is how many more bytes may be written without starving the host or the pool.
func (w *Workspace) Room() int64 {
	room, err := w.mg.cfg.Pool.RoomIn(w.dir, lowSpace)
	if err != nil {
		w.mg.cfg.Log.Error("cannot tell the free space", "error", err)
	}
	return room
}

// Close deletes the workspace with all that is in it.
func (w *Workspace) Close() error { return os.RemoveAll(w.dir) }

// clearWorkspaces deletes those of earlier servers. They may hold whole trees, so
// start-up does not wait for it.
func (mg *Manager) clearWorkspaces() {
	parent := mg.cfg.Blobs.WorkDir()
	left, _ := os.ReadDir(parent) // missing until the first is made
	for _, e := range left {
		mg.spawn(func() {
			if err := os.RemoveAll(filepath.Join(parent, e.Name())); err != nil {
				mg.cfg.Log.Error("cannot clean up", "error", err)
			}
		})
	}
}
