package rootfs

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

// Binds are the mounts of one step of a build.
type Binds struct {
	mu   sync.Mutex
	undo []func() error
}

// Add makes a mount, and its mount point if need be.
func (b *Binds) Add(bind wire.Bind) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	source, err := os.Stat(bind.Source)
	if err != nil {
		return err
	}
	target, err := subtree.Resolve(Root(""), bind.Target)
	if err == nil {
		err = b.makePoint(target, source.IsDir())
	}
	if err != nil {
		return err
	}
	if err := unix.Mount(bind.Source, target, "", unix.MS_BIND, ""); err != nil {
		return failure("mount", target, err)
	}
	b.undo = append(b.undo, func() error { return failure("unmount", target, unix.Unmount(target, unix.MNT_DETACH)) })
	return nil
}

func (b *Binds) makePoint(name string, dir bool) error {
	_, err := os.Lstat(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := b.makePoint(path.Dir(name), true); err != nil {
		return err
	}
	if dir {
		err = os.Mkdir(name, 0o755)
	} else {
		err = os.WriteFile(name, nil, 0o644)
	}
	b.undo = append(b.undo, func() error {
		_ = os.Remove(name) // a directory stays if the step has put something in it
		return nil
	})
	return err
}

// Clear undoes every Add.
func (b *Binds) Clear() (err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, undo := range slices.Backward(b.undo) {
		err = errors.Join(err, undo())
	}
	b.undo = nil
	return err
}
