package files

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// Copy makes dest a copy of a file or a tree, and reports each file and link. A
// tree is merged into a directory that exists. Each file is replaced whole or not
// at all; the tree is not.
//
// Links at source and dest are followed. Below them, a link is copied or replaced
// as a link, and devices, sockets and FIFOs are left out.
func Copy(ctx context.Context, source, dest string, t wire.Transfer, report Report) error {
	from, info, err := follow(source)
	switch {
	case err != nil:
		return err
	case info == nil:
		return unix.ENOENT
	case info.IsDir() && !t.Recursive:
		return failAt(source, unix.EISDIR, "%s is a directory; ask for a recursive copy", source)
	case !info.IsDir():
		if err := requireRegular(source, info); err != nil {
			return err
		}
	}
	to, old, err := follow(dest)
	if err != nil {
		return errno.At(dest, err)
	}
	if old != nil && os.SameFile(info, old) {
		return failAt(dest, unix.EINVAL, "%s and %s are the same file", source, dest)
	}
	if err := refuseNesting(source, info, to); err != nil {
		return err
	}
	if err := os.MkdirAll(parentOf(to), 0o755); err != nil {
		return errno.At(dest, err)
	}
	c := newCopier(ctx, info, t.Preserve)
	c.copied = func(name string, info fs.FileInfo) error {
		if info.IsDir() {
			return nil
		}
		done := wire.Affected{Source: filepath.Join(source, name), Path: filepath.Join(dest, name)}
		if info.Mode().IsRegular() {
			done.Bytes = info.Size()
		}
		return report(done)
	}
	return c.copy(job{from: from, to: to, shown: dest}, info)
}

// CheckSlash refuses to give a file a name that the caller wrote as a directory's.
// Files that are sent to "archive/" one by one would each replace the last.
func CheckSlash(source, dest string) error {
	if info, err := os.Stat(source); err != nil || info.IsDir() || !strings.HasSuffix(dest, "/") && !strings.HasSuffix(dest, "/.") {
		return nil
	}
	return failAt(source, unix.EISDIR, "%.200s names a directory, and %s is a file; give its whole new name, such as %.200s",
		dest, source, filepath.Join(dest, filepath.Base(source)))
}

// refuseNesting fails if dest, which need not exist, is below the source.
func refuseNesting(source string, info fs.FileInfo, dest string) error {
	if !info.IsDir() {
		return nil
	}
	for dir := realAncestor(dest); ; dir = filepath.Dir(dir) {
		if above, err := os.Stat(dir); err == nil && os.SameFile(info, above) {
			return failAt(dest, unix.EINVAL, "the directory %s cannot go into itself, as %s", source, dest)
		}
		if dir == filepath.Dir(dir) {
			return nil
		}
	}
}

// realAncestor is the nearest directory above path that exists, free of links.
func realAncestor(path string) string {
	for path = parentOf(path); path != "/"; path = parentOf(path) {
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			return resolved
		}
	}
	return path
}

func parentOf(path string) string {
	parent, _ := filepath.Split(strings.TrimRight(path, "/"))
	return cmp.Or(parent, "/")
}

// refuseLinkOverTarget fails if source is a link to the file at dest, of which
// only a link to itself would be left.
func refuseLinkOverTarget(source string, info fs.FileInfo, dest string) error {
	if info.Mode().Type() != fs.ModeSymlink {
		return nil
	}
	target, _ := os.Stat(source)
	if old, err := os.Lstat(dest); err == nil && target != nil && os.SameFile(target, old) {
		return failAt(dest, unix.EINVAL, "%s is a link to %s, and would destroy it", source, dest)
	}
	return nil
}

type copier struct {
	ctx      context.Context
	top      fs.FileInfo // of the source
	preserve bool
	// moving leaves nothing out and syncs everything, since the source is to go.
	moving bool
	// copied gets each source as it was before it was read, a directory after all
	// that is in it.
	copied func(name string, info fs.FileInfo) error

	buf    []byte
	linked map[fileID]string // the first copy of each file that has several names
}

type fileID struct{ device, inode uint64 }

func newCopier(ctx context.Context, top fs.FileInfo, preserve bool) *copier {
	return &copier{ctx: ctx, top: top, preserve: preserve, buf: make([]byte, wire.MaxData), linked: map[fileID]string{}}
}

// job is one file to copy.
type job struct {
	from, to string
	name     string // below the top
	shown    string // to, as the caller knows it
}

func (j job) child(name string) job {
	return job{join(j.from, name), join(j.to, name), filepath.Join(j.name, name), filepath.Join(j.shown, name)}
}

func (c *copier) copy(j job, info fs.FileInfo) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	old, err := os.Lstat(j.to)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return errno.At(j.shown, err)
	}
	switch kind := info.Mode().Type(); {
	case kind == fs.ModeDir:
		err = c.directory(j, info, old)
	case kind != 0 && kind != fs.ModeSymlink && !c.moving:
		return nil
	case old != nil && old.IsDir():
		err = unix.EISDIR
	case old != nil && old.Mode().Type()&^fs.ModeSymlink != 0:
		err = requireRegular(j.shown, old)
	case kind == 0:
		err = c.file(j, info, old)
	default:
		if err = refuseLinkOverTarget(j.from, info, j.to); err == nil {
			err = place(j.to, func(temp string) error { return c.node(j, temp, info) })
		}
	}
	if err != nil {
		return errno.At(j.shown, err)
	}
	return c.copied(j.name, info)
}

func (c *copier) directory(j job, info, old fs.FileInfo) error {
	switch {
	case old == nil:
	case !old.IsDir():
		return unix.ENOTDIR
	case os.SameFile(old, c.top): // as from a/b to a, with a directory a/b/b
		return failAt(j.shown, unix.EINVAL, "copying %s would write into the source, %s; copy to another directory", j.from, j.shown)
	}
	children, err := os.ReadDir(j.from)
	if err != nil {
		return errno.At(j.from, err)
	}
	if old == nil {
		if err := os.Mkdir(j.to, 0o700); err != nil {
			return err
		}
	}
	for _, child := range children {
		below := j.child(child.Name())
		info, err := os.Lstat(below.from)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a tree in use may lose a file between the listing and the reading
		} else if err != nil {
			return errno.At(below.from, err)
		}
		if err := c.copy(below, info); err != nil {
			return err
		}
	}
	if c.moving {
		syncDir(j.to)
	}
	if old != nil && !c.preserve {
		return nil
	}
	return c.describe(j.to, j.from, info, nil)
}

func (c *copier) file(j job, info, old fs.FileInfo) error {
	stat := info.Sys().(*syscall.Stat_t)
	id := fileID{stat.Dev, stat.Ino}
	if first, ok := c.linked[id]; ok && place(j.to, func(temp string) error { return os.Link(first, temp) }) == nil {
		return nil
	}
	source, err := os.OpenFile(j.from, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return errno.At(j.from, err)
	}
	defer source.Close()
	err = replace(j.to, func(temp *os.File) error {
		if err := c.contents(temp, source); err != nil {
			return err
		}
		if err := c.describe(temp.Name(), j.from, info, old); err != nil || old == nil && !c.moving {
			return err // no crash can cost anything that was there before
		}
		return temp.Sync()
	})
	if err == nil && c.preserve && stat.Nlink > 1 {
		c.linked[id] = j.to
	}
	return err
}

// contents leaves holes for runs of zeros, so that a sparse file stays small.
func (c *copier) contents(dest, source *os.File) error {
	for offset := int64(0); ; {
		if err := c.ctx.Err(); err != nil {
			return err
		}
		n, err := source.Read(c.buf)
		if errors.Is(err, io.EOF) {
			return dest.Truncate(offset)
		} else if err != nil {
			return errno.At(source.Name(), err)
		}
		if bytes.Count(c.buf[:n], []byte{0}) < n {
			if _, err := dest.WriteAt(c.buf[:n], offset); err != nil {
				return err
			}
		}
		offset += int64(n)
	}
}

// node makes a link, a device, a socket or a FIFO at temp.
func (c *copier) node(j job, temp string, info fs.FileInfo) error {
	if info.Mode().Type() == fs.ModeSymlink {
		target, err := os.Readlink(j.from)
		if err != nil {
			return errno.At(j.from, err)
		}
		if err := os.Symlink(target, temp); err != nil {
			return err
		}
	} else if stat := info.Sys().(*syscall.Stat_t); unix.Mknod(temp, stat.Mode, int(stat.Rdev)) != nil {
		return failAt(j.from, unix.EINVAL, "%s is a device, socket or FIFO that cannot be made anew on another filesystem, so nothing was moved", j.from)
	}
	return c.describe(temp, j.from, info, nil)
}

// describe sets the attributes of a copy. Unless they are to be the source's, a
// file that is replaced hands on its own, as under cp.
func (c *copier) describe(path, source string, info, old fs.FileInfo) error {
	mode := uint32(info.Mode().Perm())
	if c.preserve {
		mode = takeOwner(path, info)
		copyExtendedAttributes(path, source, c.buf)
	} else if old != nil && old.Mode().IsRegular() {
		mode = takeOwner(path, old)
	}
	if info.Mode().Type() != fs.ModeSymlink {
		if err := unix.Chmod(path, mode); err != nil {
			return err
		}
	}
	if !c.preserve {
		return nil
	}
	stat := info.Sys().(*syscall.Stat_t)
	times := []unix.Timespec{unix.Timespec(stat.Atim), unix.Timespec(stat.Mtim)}
	return unix.UtimesNanoAt(unix.AT_FDCWD, path, times, unix.AT_SYMLINK_NOFOLLOW)
}

// copyExtendedAttributes copies those that the user and the filesystem allow.
func copyExtendedAttributes(dest, source string, buf []byte) {
	n, err := unix.Llistxattr(source, buf)
	if err != nil || n == 0 {
		return
	}
	for name := range strings.SplitSeq(string(buf[:n-1]), "\x00") {
		if n, err := unix.Lgetxattr(source, name, buf); err == nil {
			_ = unix.Lsetxattr(dest, name, buf[:n], 0)
		}
	}
}
