package disk

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

// From linux/fs.h.
const (
	ioctlFreeze = 0xc0045877
	ioctlThaw   = 0xc0045878
)

// Bases mounts read-only images in a directory, once for all their machines.
type Bases struct {
	dir string
	mu  sync.Mutex
}

// NewBases keeps its mounts in dir.
func NewBases(dir string) *Bases { return &Bases{dir: dir} }

// Mount returns the tree of an EROFS image, whose file name must be its digest.
func (b *Bases) Mount(ctx context.Context, image string) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	target := filepath.Join(b.dir, filepath.Base(image))
	if mounted(target) {
		return target, nil
	}
	return target, mountFile(ctx, image, target, "erofs", unix.MS_RDONLY, "")
}

// Sweep unmounts the images whose digests are not in keep, which frees their loop
// devices too.
func (b *Bases) Sweep(keep map[string]bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	entries, err := os.ReadDir(b.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, e := range entries {
		if !keep[e.Name()] {
			err = errors.Join(err, unmount(filepath.Join(b.dir, e.Name())))
		}
	}
	return err
}

// Unmount removes every mount, and the directory.
func (b *Bases) Unmount() error { return errors.Join(b.Sweep(nil), unmount(b.dir)) }

// Overlay is a directory in which the host mounts one disk over a base. Only
// root may be able to reach it. Its methods do nothing when nothing is mounted.
type Overlay string

// Root is the guest's root filesystem.
func (o Overlay) Root() string { return filepath.Join(string(o), "root") }

func (o Overlay) disk() string { return filepath.Join(string(o), "disk") }

// Mount mounts the disk file over the tree at base. The file must be one that
// only host kernels have written. Call Unmount after a failure too.
func (o Overlay) Mount(ctx context.Context, base, file string) error {
	if err := mountFile(ctx, file, o.disk(), "ext4", 0, overlay.DiskOptions); err != nil {
		return err
	}
	return overlay.Mount(base, o.disk(), o.Root(), unix.MS_NODEV|unix.MS_NOSUID)
}

// onDisk calls f with the root of the mounted disk. Without the check, f would
// reach the filesystem under the mount point.
func (o Overlay) onDisk(f func(fd int) error) error {
	if !mounted(o.disk()) {
		return nil
	}
	dir, err := os.Open(o.disk())
	if err != nil {
		return err
	}
	defer dir.Close()
	return f(int(dir.Fd()))
}

// Sync makes every write so far durable.
func (o Overlay) Sync() error { return o.onDisk(unix.Syncfs) }

// Frozen runs f while the disk file is complete, clean and unchanging.
func (o Overlay) Frozen(f func() error) error {
	if err := o.onDisk(func(fd int) error { return unix.IoctlSetInt(fd, ioctlFreeze, 0) }); err != nil {
		return fmt.Errorf("freeze the disk: %w", err)
	}
	return errors.Join(f(), o.Thaw())
}

// Thaw ends a freeze, which outlives a server that dies in Frozen.
func (o Overlay) Thaw() error {
	err := o.onDisk(func(fd int) error { return unix.IoctlSetInt(fd, ioctlThaw, 0) })
	if err != nil && !errors.Is(err, unix.EINVAL) { // EINVAL: it is not frozen
		return fmt.Errorf("thaw the disk: %w", err)
	}
	return nil
}

// Unmount writes everything back and removes both mounts.
func (o Overlay) Unmount() error {
	// The sync is for a filesystem that lingers in another mount namespace.
	return errors.Join(o.Thaw(), unmount(o.Root()), o.Sync(), unmount(o.disk()))
}
