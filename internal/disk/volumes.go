package disk

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/filelock"
	"github.com/roostvm/roost/internal/overlay"
)

// Volumes is a directory in which the host mounts volumes. Only root may be able
// to reach it. A volume is a disk like a machine's, with nothing under its upper
// layer, so the filesystem's own top and its lost+found are out of sight.
type Volumes string

func (v Volumes) at(place int) string { return filepath.Join(string(v), strconv.Itoa(place)) }

// Files is the tree of the volume that is mounted at a place.
func (v Volumes) Files(place int) string { return filepath.Join(v.at(place), overlay.UpperDir) }

// Mount mounts a file that only host kernels have written. A reader needs it
// replayed, and never writes to it. Call Unmount after a failure too.
func (v Volumes) Mount(ctx context.Context, place int, path string, readOnly bool) error {
	if !readOnly {
		return mountFile(ctx, path, v.at(place), "ext4", 0, overlay.DiskOptions)
	}
	file, err := openShared(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	return mountOpenFile(file, v.at(place), "ext4", unix.MS_RDONLY, "noload")
}

// openShared opens an image to read, with a lock that keeps writers away.
func openShared(ctx context.Context, path string) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := filelock.Await(ctx, file, filelock.Shared, releaseTimeout); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (v Volumes) each(f func(target string) error) error {
	names, err := namesIn(string(v))
	for _, name := range names {
		err = errors.Join(err, f(filepath.Join(string(v), name)))
	}
	return err
}

// Sync makes every write so far durable.
func (v Volumes) Sync() error { return v.each(syncMount) }

func syncMount(target string) error {
	if !mounted(target) {
		return nil
	}
	dir, err := os.Open(target)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}

// Unmount writes everything back and removes the mounts.
func (v Volumes) Unmount() error {
	// The sync is for a filesystem that lingers in another mount namespace.
	return errors.Join(v.Sync(), v.each(unmount))
}

// Replay has the host's kernel replay the journal of a file that only host kernels
// have written.
func (v Volumes) Replay(ctx context.Context, path string) error {
	target := filepath.Join(string(v), "replay")
	if err := errors.Join(mountFile(ctx, path, target, "ext4", 0, overlay.DiskOptions), unmount(target)); err != nil {
		return err
	}
	file, err := openShared(ctx, path) // returns once the loop device has let go
	if err != nil {
		return err
	}
	return file.Close()
}

// Replay readies a disk for readers, which cannot replay a journal. If a writer has
// left one, replay is given a clone, which then takes the disk's place. So a failure
// or a crash leaves the disk as it was. Calls for one disk come one at a time.
func (p *Pool) Replay(ctx context.Context, id string, replay func(clone string) error) (err error) {
	file, err := openShared(ctx, p.Path(Disks, id))
	if err != nil {
		return err
	}
	defer file.Close()
	if needed, err := needsReplay(file); err != nil || !needed {
		return err
	}
	clone := id + ".replayed"
	defer func() { err = errors.Join(err, p.Remove(Disks, clone)) }()
	if err := p.CloneDisk(id, clone); err != nil {
		return err
	}
	if err := replay(clone); err != nil {
		return err
	}
	replayed, err := os.Open(p.Path(Disks, clone))
	if err != nil {
		return err
	}
	defer replayed.Close()
	if needed, err := needsReplay(replayed); err != nil || needed {
		return errors.Join(errors.New("the journal was not replayed"), err)
	}
	if err := replayed.Sync(); err != nil {
		return err
	}
	if err := os.Rename(p.Path(Disks, clone), p.Path(Disks, id)); err != nil {
		return err
	}
	return p.Sync(Disks, id)
}

// Allocated is the space that a disk takes, with the blocks that it shares. It is 0
// for a disk that is gone.
func (p *Pool) Allocated(id string) int64 {
	// Its size in blocks would count what XFS has set aside for writes yet to come.
	blocks, _ := p.Blocks(Disks, id) // a failure leaves what was found
	return blocks.Bytes()
}
