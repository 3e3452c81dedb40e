// Package views is the guest's part in showing a machine its own checkpoints.
//
// Under gVisor the host mounts them. It must not mount what a VM has written, so
// a VM borrows each disk's blocks over the link, as a network block device, and
// mounts that when something first enters the view.
package views

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/wire"
)

// Shelf is a VM's directory of views.
type Shelf struct {
	lender *Lender

	mu sync.Mutex
	// Both are the one tmpfs: dir as everyone sees it, read-only, and writable by a
	// mount that has no path. They are nil until there is a view.
	dir, writable *os.File
	shown         map[wire.View]*trigger
}

// NewShelf returns a Shelf that has mounted nothing.
func NewShelf(lender *Lender) *Shelf {
	return &Shelf{lender: lender, shown: map[wire.View]*trigger{}}
}

// Show makes the shelf hold exactly these views. Files that are open in others
// stay open.
func (s *Shelf) Show(views []wire.View) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for view := range s.shown {
		if !slices.Contains(views, view) {
			err = errors.Join(err, s.removeLocked(view))
		}
	}
	for _, view := range views {
		if s.shown[view] == nil {
			err = errors.Join(err, s.addLocked(view))
		}
	}
	return err
}

// Clear unmounts the shelf with all its views.
func (s *Shelf) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dir == nil {
		return
	}
	for _, t := range s.shown {
		t.close()
	}
	clear(s.shown)
	_ = unix.Unmount(pathOf(int(s.dir.Fd())), unix.MNT_DETACH) // root may have done so
	s.dir.Close()
	s.writable.Close()
	s.dir, s.writable = nil, nil
}

// MakeMountPoint makes wire.ViewsDir, which an older image lacks. It refuses a
// link, since a mount would hide whatever that leads to.
func MakeMountPoint() error {
	if err := os.MkdirAll(wire.ViewsDir, 0o755); err != nil {
		return err
	}
	info, err := os.Lstat(wire.ViewsDir)
	if err == nil && !info.IsDir() {
		err = fmt.Errorf("%s: %w", wire.ViewsDir, unix.ENOTDIR)
	}
	return err
}

// mountLocked puts in place a mount that is read-only already, as a later change
// would not reach the namespaces of commands.
func (s *Shelf) mountLocked() error {
	if err := MakeMountPoint(); err != nil {
		return err
	}
	aside, err := mountAside("checkpoints", "tmpfs", 0, "mode=755")
	if err != nil {
		return err
	}
	defer removeAside(aside)
	fd, err := unix.OpenTree(unix.AT_FDCWD, aside, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), wire.ViewsDir)
	writable, err := os.Open(aside)
	if err == nil {
		err = unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE})
	}
	if err == nil {
		err = unix.MoveMount(fd, "", unix.AT_FDCWD, wire.ViewsDir, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		dir.Close()
		writable.Close()
		return err
	}
	s.dir, s.writable = dir, writable
	return nil
}

func (s *Shelf) addLocked(view wire.View) error {
	if s.dir == nil {
		if err := s.mountLocked(); err != nil {
			return fmt.Errorf("mount %s: %w", wire.ViewsDir, err)
		}
	}
	if err := unix.Mkdirat(int(s.writable.Fd()), view.ID, 0o755); err != nil {
		return fmt.Errorf("make %s: %w", view.ID, err)
	}
	t, err := newTrigger(s.dir, view.ID, func(target string) error {
		return s.lender.withLayers([]wire.Disk{view.Disk}, func(image string, disks []string) error {
			return overlay.MountToRead(image, disks[0], target)
		})
	})
	if err != nil {
		return errors.Join(err, unix.Unlinkat(int(s.writable.Fd()), view.ID, unix.AT_REMOVEDIR))
	}
	s.shown[view] = t
	return nil
}

func (s *Shelf) removeLocked(view wire.View) error {
	s.shown[view].close()
	delete(s.shown, view)
	// First the overlay, if there is one, and then the trigger.
	for path := filepath.Join(pathOf(int(s.dir.Fd())), view.ID); unix.Unmount(path, unix.MNT_DETACH) == nil; {
		continue
	}
	return unix.Unlinkat(int(s.writable.Fd()), view.ID, unix.AT_REMOVEDIR)
}
