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
	// Both are the one tmpfs: dir as everyone sees it, read-only, and writable as it
	// is mounted underneath. They are nil until there is a view.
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
	for _, mount := range []*os.File{s.dir, s.writable} {
		_ = unix.Unmount(pathOf(int(mount.Fd())), unix.MNT_DETACH) // root may have done so
		mount.Close()
	}
	s.dir, s.writable = nil, nil
}

func (s *Shelf) mountLocked() (err error) {
	const inert = unix.MS_NOSUID | unix.MS_NODEV
	if err := os.MkdirAll(wire.ViewsDir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("checkpoints", wire.ViewsDir, "tmpfs", inert, "mode=755,size=4096"); err != nil {
		return err
	}
	writable, err := os.Open(wire.ViewsDir)
	if err != nil {
		return err
	}
	err = errors.Join(
		unix.Mount(wire.ViewsDir, wire.ViewsDir, "", unix.MS_BIND, ""),
		unix.Mount("", wire.ViewsDir, "", unix.MS_REMOUNT|unix.MS_BIND|unix.MS_RDONLY|inert, ""))
	if err == nil {
		s.dir, err = os.Open(wire.ViewsDir)
	}
	if err != nil {
		writable.Close()
		return err
	}
	s.writable = writable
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
