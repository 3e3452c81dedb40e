package files

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
)

// Rename does what the system call does, and across filesystems too. It follows
// no link at the end of either path.
func Rename(ctx context.Context, source, dest string) error {
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	if err := cmp.Or(refuseNesting(source, info, dest), refuseLinkOverTarget(source, info, dest)); err != nil {
		return err
	}
	err = unix.Rename(source, dest)
	if errors.Is(err, unix.EXDEV) { // an overlay may say so too, of a directory from the image
		return move(ctx, source, dest, info)
	} else if err != nil {
		if mayRemove(source) != nil {
			return err
		}
		return errno.At(dest, err)
	}
	syncDir(filepath.Dir(dest))
	return nil
}

func mayRemove(path string) error {
	return unix.Faccessat(unix.AT_FDCWD, filepath.Dir(path), unix.W_OK, unix.AT_EACCESS)
}

// move puts a whole and durable copy in place, and only then removes the source.
func move(ctx context.Context, source, dest string, info fs.FileInfo) error {
	if old, err := os.Lstat(dest); err == nil && os.SameFile(info, old) {
		return nil // one file, seen through two mounts
	}
	if parent, err := os.Stat(filepath.Dir(source)); err == nil && info.IsDir() && device(parent) != device(info) {
		return failAt(source, unix.EBUSY, "%s is a mount point; copy it instead", source)
	}
	if err := mayRemove(source); err != nil {
		return err
	}
	var originals []original
	c := newCopier(ctx, info, true)
	c.moving = true
	c.copied = func(name string, info fs.FileInfo) error {
		originals = append(originals, original{filepath.Join(source, name), info})
		return nil
	}
	if err := place(dest, func(temp string) error { return c.copy(job{from: source, to: temp, shown: dest}, info) }); err != nil {
		return errno.At(dest, err)
	}
	syncDir(filepath.Dir(dest))
	for _, o := range originals {
		if err := o.remove(); err != nil {
			code := unix.EIO
			errors.As(err, &code)
			return failAt(o.path, code, "%s was copied to %s, but %s could not be removed (%v), so both remain", source, dest, o.path, code)
		}
	}
	return nil
}

func device(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Dev }

// original is a file as it was when it was copied.
type original struct {
	path string
	info fs.FileInfo
}

// remove spares what has been written since: a file that differs, and a
// directory that has gained one.
func (o original) remove() error {
	now, err := os.Lstat(o.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !o.info.IsDir() && (!os.SameFile(now, o.info) || now.Size() != o.info.Size() || !now.ModTime().Equal(o.info.ModTime())) {
		return unix.EBUSY
	}
	return os.Remove(o.path)
}
