package disk

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"

	"github.com/roostvm/roost/internal/overlay"
)

// GrowsMounted reports whether a kernel can grow a disk while it is mounted. Those
// that were formatted with sparse_super2 grow only through GrowDisk.
func (p *Pool) GrowsMounted(id string) (bool, error) {
	const compatibleFeatures, sparseSuper2 = 1024 + 0x5d, 0x02 // a byte of the superblock, and a bit in it
	file, err := os.Open(p.Path(Disks, id))
	if err != nil {
		return false, err
	}
	defer file.Close()
	var features [1]byte
	_, err = file.ReadAt(features[:], compatibleFeatures)
	return features[0]&sparseSuper2 == 0, err
}

// Extend makes a disk's file at least size long, and leaves its filesystem alone.
func (p *Pool) Extend(id string, size int64) error {
	info, err := os.Stat(p.Path(Disks, id))
	if size = size / blockSize * blockSize; err != nil || info.Size() >= size {
		return err
	}
	return errors.Join(os.Truncate(p.Path(Disks, id), size), p.Sync(Disks, id))
}

// GrowDisk grows a disk that is not in use, and that only host kernels have
// written. It works on a clone, so a failure or a crash leaves the disk as it was.
func (p *Pool) GrowDisk(ctx context.Context, id string, size int64) (err error) {
	clone := id + ".grown"
	defer func() { err = errors.Join(err, p.Remove(Disks, clone)) }()
	if err := errors.Join(p.CloneDisk(id, clone), p.Extend(clone, size)); err != nil {
		return err
	}
	const corrected = 1 // e2fsck's status after it has replayed a journal, say
	err = run(ctx, "e2fsck", "-f", "-p", p.Path(Disks, clone))
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != corrected) {
		return err
	}
	// The new inode tables are holes, and need no zeros written.
	if err := run(ctx, "env", "RESIZE2FS_FORCE_LAZY_ITABLE_INIT=1", "resize2fs", p.Path(Disks, clone), strconv.FormatInt(size/blockSize, 10)); err != nil {
		return err
	}
	if err := p.Sync(Disks, clone); err != nil {
		return err
	}
	if err := os.Rename(p.Path(Disks, clone), p.Path(Disks, id)); err != nil {
		return err
	}
	return p.Sync(Disks, id)
}

// Grow makes the mounted disk fill its file, which Extend has made size long.
func (o Overlay) Grow(size int64) error {
	return o.onDisk(func(fd int) error {
		if err := growLoop(o.disk()); err != nil {
			return err
		}
		return overlay.Grow(fd, size)
	})
}
