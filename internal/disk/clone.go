package disk

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

const maxBlanks = 4

// NewDisk makes an empty, sparse disk of the given size.
func (p *Pool) NewDisk(ctx context.Context, id string, size int64) error {
	p.formatting.Lock()
	defer p.formatting.Unlock()
	blank, err := p.blankLocked(ctx, size)
	if err != nil {
		return fmt.Errorf("format a disk: %w", err)
	}
	return reflink(blank, p.Path(Disks, id))
}

func (p *Pool) blankLocked(ctx context.Context, size int64) (string, error) {
	path := p.Path(blanks, strconv.FormatInt(size, 10))
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	if kept, _ := p.List(blanks); len(kept) >= maxBlanks { // an error shows at the next step
		if err := p.Sweep(blanks, nil); err != nil {
			return "", err
		}
	}
	work, err := os.MkdirTemp(p.Path(blanks, ""), "new")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	tree, image := filepath.Join(work, "tree"), filepath.Join(work, "image")
	err = errors.Join(
		os.MkdirAll(filepath.Join(tree, overlay.WorkDir), 0o700),
		os.Mkdir(filepath.Join(tree, overlay.UpperDir), 0o700),
		os.Chmod(filepath.Join(tree, overlay.UpperDir), 0o755), // the mode of the guest's "/", whatever the umask
		os.WriteFile(image, nil, 0o600),
		os.Truncate(image, size/blockSize*blockSize))
	if err != nil {
		return "", err
	}
	// A clone costs time per extent, so the metadata is packed together. The
	// journal and inode tables are holes, which read as the zeros that they need.
	// sparse_super2 would save a few more, but the kernel cannot grow such a disk.
	journalMiB := min(64, size>>20/16)
	err = run(ctx, "mkfs.ext4", "-q", "-T", "default", "-b", strconv.Itoa(blockSize), "-m", "0",
		"-O", "^resize_inode", "-J", fmt.Sprintf("size=%d", journalMiB),
		"-E", "packed_meta_blocks=1,lazy_itable_init=1,lazy_journal_init=1",
		"-d", tree, image)
	if err != nil {
		return "", err
	}
	return path, os.Rename(image, path)
}

// CloneDisk makes the disk to, which shares every block with from. The kernel
// holds back writes to from meanwhile, so a disk in use is cloned as it would be
// after a power cut.
func (p *Pool) CloneDisk(from, to string) error {
	return reflink(p.Path(Disks, from), p.Path(Disks, to))
}

// LinkSnapshot makes a second name for a snapshot, whose files never change.
func (p *Pool) LinkSnapshot(from, to string) error {
	entries, err := os.ReadDir(p.Path(Snapshots, from))
	if err != nil {
		return err
	}
	if err := os.Mkdir(p.Path(Snapshots, to), 0o700); err != nil {
		return err
	}
	for _, e := range entries {
		if err := os.Link(filepath.Join(p.Path(Snapshots, from), e.Name()), filepath.Join(p.Path(Snapshots, to), e.Name())); err != nil {
			return errors.Join(err, p.Remove(Snapshots, to))
		}
	}
	return nil
}

func reflink(from, to string) error {
	src, err := os.Open(from)
	if err != nil {
		return err
	}
	defer src.Close()
	dst, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer dst.Close()
	if err := unix.IoctlFileClone(int(dst.Fd()), int(src.Fd())); err != nil {
		return errors.Join(fmt.Errorf("clone %s: %w", from, err), os.Remove(to))
	}
	return nil
}
