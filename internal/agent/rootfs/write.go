package rootfs

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	mode "github.com/tonistiigi/dchapes-mode"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

// writer unpacks an archive by the rules of a Dockerfile's COPY.
type writer struct {
	root Root
	// dest has no links. intoDir says that it is a directory, or will be.
	dest    string
	intoDir bool
	// named says that a lone file has taken dest for its name.
	named bool
	owner *owner
	mode  *mode.Set
	// keepDirs is as in wire.WriteTree.
	keepDirs bool

	// lastDir, as the archive has it, leads to lastResolved. Neighbours share it.
	lastDir, lastResolved string
	// dirs get their times last, since filling one changes that.
	dirs []tar.Header
	buf  []byte
}

// Write unpacks an archive of the package subtree, and makes the directories
// that lead to it. Devices are passed over.
func (r Root) Write(to wire.WriteTree, archive io.Reader) (err error) {
	w := writer{root: r, keepDirs: to.KeepDirs, buf: make([]byte, 128<<10)}
	if w.owner, err = r.findOwner(to.Owner); err != nil {
		return err
	}
	if to.Mode != "" {
		set, err := mode.ParseWithUmask(to.Mode, 0)
		if err != nil {
			return errno.New(unix.EINVAL, "%q is not a mode such as 755 or u+x", to.Mode)
		}
		w.mode = &set
	}
	if w.dest, err = subtree.Resolve(r, to.Dest); err != nil {
		return err
	}
	w.intoDir = strings.HasSuffix(to.Dest, "/") || r.isDir(w.dest)
	for entries := tar.NewReader(archive); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return w.dateDirs()
		} else if err == nil {
			err = w.entry(h, entries)
		}
		if err != nil {
			return err
		}
	}
}

func (r Root) isDir(name string) bool {
	info, err := os.Lstat(r.path(name))
	return err == nil && info.IsDir()
}

// place returns the path of an entry, and makes the directories that lead there.
func (w *writer) place(name string) (string, error) {
	if w.named {
		return "", errno.New(unix.ENOTDIR, "several sources need a directory to go to; end %s with a slash", w.dest)
	}
	full := path.Join(w.dest, path.Join("/", name))
	if strings.HasPrefix(name, subtree.Within) {
		w.intoDir = true
	} else if !w.intoDir {
		w.named, full = true, w.dest
	}
	if dir := path.Dir(full); dir != w.lastDir {
		resolved, err := subtree.Resolve(w.root, dir)
		if err == nil {
			err = w.makeDirs(resolved)
		}
		if err != nil {
			return "", err
		}
		w.lastDir, w.lastResolved = dir, resolved
	}
	return path.Join(w.lastResolved, path.Base(full)), nil
}

func (w *writer) makeDirs(dir string) error {
	if w.root.isDir(dir) {
		return nil
	}
	if err := w.makeDirs(path.Dir(dir)); err != nil {
		return err
	}
	err := unix.Mkdir(w.root.path(dir), 0o755)
	if errors.Is(err, unix.EEXIST) {
		err = unix.ENOTDIR
	} else if err == nil && w.owner != nil {
		err = unix.Chown(w.root.path(dir), w.owner.uid, w.owner.gid)
	}
	return failure("make the directory", dir, err)
}

func (w *writer) entry(h *tar.Header, contents io.Reader) error {
	if !slices.Contains([]byte{tar.TypeDir, tar.TypeReg, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo}, h.Typeflag) {
		return nil
	}
	name, err := w.place(h.Name)
	if err != nil {
		return err
	}
	if h.Typeflag == tar.TypeDir {
		return w.directory(name, h)
	}
	if err := w.clear(name); err != nil {
		return err
	}
	at := w.root.path(name)
	switch h.Typeflag {
	case tar.TypeLink:
		first, err := w.place(h.Linkname)
		if err != nil {
			return err
		}
		return failure("link", name, unix.Link(w.root.path(first), at))
	case tar.TypeSymlink:
		err, w.lastDir = unix.Symlink(h.Linkname, at), ""
	case tar.TypeFifo:
		err = unix.Mkfifo(at, 0o600)
	default:
		err = w.file(at, contents)
	}
	if err == nil {
		err = errors.Join(w.describe(at, h), date(at, h))
	}
	return failure("write", name, err)
}

// directory merges with one that exists, also through a link, such as /lib.
func (w *writer) directory(name string, h *tar.Header) error {
	resolved, err := subtree.Resolve(w.root, name)
	if err != nil {
		return err
	}
	if w.root.isDir(resolved) && (w.keepDirs || resolved != name || name == w.dest) {
		return nil
	}
	if err := w.makeDirs(resolved); err != nil {
		return err
	}
	if name == w.dest { // only a directory's contents are copied
		h = &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: h.ModTime}
	}
	w.dirs = append(w.dirs, tar.Header{Name: resolved, ModTime: h.ModTime})
	return failure("write", name, w.describe(w.root.path(resolved), h))
}

// clear makes way for a file. A directory gives way only if there are no files in
// it: the guest has made some for its mounts that an image may want as links.
func (w *writer) clear(name string) error {
	err := unix.Unlink(w.root.path(name))
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil && w.root.isDir(name) {
		w.lastDir = ""
		if w.root.removeDirs(name) != nil {
			return errno.New(unix.EISDIR, "%s is a directory, and a file cannot replace it", name)
		}
		return nil
	}
	return failure("replace", name, err)
}

func (r Root) removeDirs(dir string) error {
	entries, err := os.ReadDir(r.path(dir))
	if err != nil {
		return err
	}
	for _, e := range entries {
		if !e.IsDir() {
			return unix.ENOTEMPTY
		}
		if err := r.removeDirs(path.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	if err := unix.Rmdir(r.path(dir)); !errors.Is(err, unix.EBUSY) || path.Base(path.Dir(dir)) != "modules" {
		return err
	}
	// A VM's kernel modules are mounted here.
	return errors.Join(unix.Unmount(dir, unix.MNT_DETACH), unix.Rmdir(r.path(dir)))
}

func (w *writer) file(at string, contents io.Reader) error {
	f, err := os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding ReadFrom keeps the copy on our buffer.
	_, err = io.CopyBuffer(struct{ io.Writer }{f}, contents, w.buf)
	return errors.Join(err, f.Close())
}

// describe sets the owner first, since that clears setuid bits and capabilities.
func (w *writer) describe(at string, h *tar.Header) error {
	o := owner{h.Uid, h.Gid}
	if w.owner != nil {
		o = *w.owner
	}
	if err := unix.Lchown(at, o.uid, o.gid); err != nil || h.Typeflag == tar.TypeSymlink {
		return err
	}
	bits := h.FileInfo().Mode()
	if w.mode != nil {
		bits = w.mode.Apply(bits)
	}
	if err := os.Chmod(at, bits&^fs.ModeType); err != nil {
		return err
	}
	for key, value := range h.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok {
			_ = unix.Lsetxattr(at, name, []byte(value), 0) // gVisor sets none, and archives bring those of other systems
		}
	}
	return nil
}

func date(at string, h *tar.Header) error {
	t, err := unix.TimeToTimespec(h.ModTime)
	if err != nil {
		return fmt.Errorf("the time %v: %w", h.ModTime, err)
	}
	return unix.UtimesNanoAt(unix.AT_FDCWD, at, []unix.Timespec{t, t}, unix.AT_SYMLINK_NOFOLLOW)
}

func (w *writer) dateDirs() error {
	for _, h := range w.dirs {
		if err := date(w.root.path(h.Name), &h); err != nil && !errors.Is(err, unix.ENOENT) {
			return failure("write", h.Name, err)
		}
	}
	return nil
}
