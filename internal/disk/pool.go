// Package disk keeps machines' disks and snapshots in a pool that can reflink,
// and mounts the disks whose host does the mounting.
//
// Files are named by ids that the caller picks. A file counts once the caller
// has synced it and recorded its id; Sweep clears away the rest.
package disk

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/atomicfile"
)

// Area is a directory of the pool.
type Area string

// The pool's areas.
const (
	Disks     Area = "disks"     // an ext4 file per machine and per checkpoint
	Snapshots Area = "snapshots" // a directory per saved memory
	Runtimes  Area = "runtimes"  // a directory per live runtime
	blanks    Area = "blanks"    // an empty disk per size, to clone new ones from
)

// Areas are all that a pool holds.
var Areas = []Area{Disks, Snapshots, Runtimes, blanks}

// Pool is a directory whose files can share their blocks.
type Pool struct {
	dir  string
	file string // the XFS image mounted on dir, or "" if dir can reflink by itself

	growing sync.Mutex
	// fillsFile is false while the file may be longer than its filesystem, as a
	// crash or a failure between the two steps of growing leaves it.
	fillsFile bool

	formatting sync.Mutex
}

// OpenPool returns the pool at dir. Where dir's own filesystem cannot reflink,
// it makes an XFS image at file and mounts it there. The mount outlives the
// process, as the machines on it do.
func OpenPool(ctx context.Context, dir, file string) (*Pool, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	p := &Pool{dir: dir}
	if _, err := os.Stat(file); err == nil || !CanReflink(dir) {
		p.file = file
		if err := p.mount(ctx); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(os.Chmod(dir, 0o700), os.RemoveAll(p.Path(blanks, ""))); err != nil {
		return nil, err
	}
	for _, area := range Areas {
		if err := os.MkdirAll(p.Path(area, ""), 0o700); err != nil {
			return nil, err
		}
	}
	return p, atomicfile.Sync(dir)
}

// CanReflink reports whether files in dir can share blocks.
func CanReflink(dir string) bool {
	var fds [2]int
	for i := range fds {
		fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return false
		}
		defer unix.Close(fd)
		fds[i] = fd
	}
	return unix.IoctlFileClone(fds[0], fds[1]) == nil
}

func (p *Pool) mount(ctx context.Context) error {
	_, err := os.Stat(p.file)
	if err == nil && mounted(p.dir) {
		return p.allocate(0)
	}
	if entries, _ := os.ReadDir(p.dir); len(entries) > 0 || mounted(p.dir) {
		return fmt.Errorf("%s is in use, but cannot serve as the pool and would be hidden by one; put it on XFS or btrfs", p.dir)
	}
	if err != nil {
		err = p.format(ctx)
	} else {
		err = p.allocate(0)
	}
	if err != nil {
		return err
	}
	// nouuid lets a copy of a data directory open beside the original.
	return mountFile(ctx, p.file, p.dir, "xfs", 0, "nouuid")
}

func (p *Pool) format(ctx context.Context) error {
	if spare, err := p.spareOnHost(); err != nil {
		return err
	} else if spare < InitialPoolBytes {
		return fmt.Errorf("the pool needs %d GiB in %s, and less is free; make room or choose another place with --data",
			(InitialPoolBytes+hostMargin)>>30, filepath.Dir(p.file))
	}
	// A fixed name, so that one left by a crash is used again.
	partial := p.file + ".new"
	defer os.Remove(partial)
	f, err := os.OpenFile(partial, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := unix.Fallocate(int(f.Fd()), 0, 0, InitialPoolBytes); err != nil {
		return fmt.Errorf("allocate the pool in %s: %w", filepath.Dir(p.file), err)
	}
	// -K: a discard would make the file sparse again.
	if err := run(ctx, "mkfs.xfs", "-q", "-K", "-m", "reflink=1", "-s", "size=4096", "-d", "agcount=2", partial); err != nil {
		return err
	}
	if err := f.Sync(); err != nil {
		return err
	}
	if err := os.Rename(partial, p.file); err != nil {
		return err
	}
	return atomicfile.Sync(filepath.Dir(p.file))
}

// Unmount releases the pool's mount and loop device, if it has them. Nothing in
// the pool may be in use.
func (p *Pool) Unmount(ctx context.Context) error {
	if p.file == "" {
		return nil
	}
	if err := unmount(p.dir); err != nil {
		return err
	}
	f, err := os.Open(p.file)
	if err != nil {
		return err
	}
	defer f.Close()
	return lock(ctx, f) // returns once the loop device has let go
}

// Path is where the pool keeps id.
func (p *Pool) Path(area Area, id string) string { return filepath.Join(p.dir, string(area), id) }

// List returns the ids in an area.
func (p *Pool) List(area Area) ([]string, error) {
	entries, err := os.ReadDir(p.Path(area, ""))
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.Name()
	}
	return ids, err
}

// Sync makes id durable.
func (p *Pool) Sync(area Area, id string) error { return atomicfile.SyncTree(p.Path(area, id)) }

// Remove deletes id. An empty id, or one that is gone, is fine.
func (p *Pool) Remove(area Area, id string) error {
	if id == "" {
		return nil
	}
	return os.RemoveAll(p.Path(area, id))
}

// Sweep deletes all that is in an area but not in keep.
func (p *Pool) Sweep(area Area, keep map[string]bool) error {
	ids, err := p.List(area)
	for _, id := range ids {
		if !keep[id] {
			err = errors.Join(err, p.Remove(area, id))
		}
	}
	return err
}

func run(ctx context.Context, name string, args ...string) error {
	if out, err := exec.CommandContext(ctx, name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(out))
	}
	return nil
}
