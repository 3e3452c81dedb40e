package volumes

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// Tree is the files of one volume, as the host's calls reach them. No path and no link
// leads out of it.
type Tree struct {
	root    *os.Root
	uploads *uploads
	// device says that this kernel has the filesystem, and so must sync it.
	device bool
}

// Close lets go of the volume.
func (t *Tree) Close() error { return t.root.Close() }

// within turns a caller's path into a name for the root, and the path to show for it.
func within(p string) (name, shown string, err error) {
	if name = path.Clean(strings.TrimLeft(p, "/")); name == ".." || strings.HasPrefix(name, "../") {
		return "", "", errno.New(unix.EINVAL, "%q is outside the volume", p)
	}
	if top, _, _ := strings.Cut(name, "/"); top == uploadsDir {
		return "", "", errno.New(unix.EINVAL, "/%s is kept for uploads in progress; choose another name", uploadsDir)
	}
	return name, path.Join("/", name), nil
}

// errOutside has no errno, like the error of a root that refuses a path.
var errOutside = errors.New("outside the volume")

// at runs f on a caller's path, and words its failure.
func at[T any](p string, f func(name, shown string) (T, error)) (result T, err error) {
	name, shown, err := within(p)
	if err != nil {
		return result, err
	}
	result, err = f(name, shown)
	if refusal, ok := errors.AsType[*fs.PathError](err); ok && !errors.As(refusal, new(unix.Errno)) {
		err = errno.New(unix.EXDEV, "%s: a link on this path is absolute or leads out of the volume; use the path of its target", shown)
	}
	return result, errno.At(shown, err)
}

// Stat describes a file, and a link as itself.
func (t *Tree) Stat(p string) (wire.VolumeEntry, error) { return at(p, t.stat) }

func (t *Tree) stat(name, shown string) (wire.VolumeEntry, error) {
	return describe(t.root, name, shown)
}

func describe(dir *os.Root, name, shown string) (wire.VolumeEntry, error) {
	info, err := dir.Lstat(name)
	if err != nil {
		return wire.VolumeEntry{}, err
	}
	e := entryOf(shown, info)
	if e.Type == wire.TypeSymlink {
		e.Target, err = dir.Readlink(name)
	}
	return e, err
}

func entryOf(shown string, info fs.FileInfo) wire.VolumeEntry {
	st := info.Sys().(*syscall.Stat_t)
	e := wire.VolumeEntry{
		Entry: wire.Entry{Name: path.Base(shown), Path: shown, Type: wire.TypeOther, Size: st.Size, Mode: st.Mode & 0o7777, ModTime: timeOf(st.Mtim)},
		UID:   st.Uid, GID: st.Gid, AccessTime: timeOf(st.Atim), ChangeTime: timeOf(st.Ctim),
	}
	switch info.Mode().Type() {
	case 0:
		e.Type = wire.TypeFile
	case fs.ModeDir:
		e.Type = wire.TypeDirectory
	case fs.ModeSymlink:
		e.Type = wire.TypeSymlink
	}
	return e
}

// timeOf keeps to the years that JSON can hold.
func timeOf(t syscall.Timespec) time.Time {
	const year1, year9999 = -62135596800, 253402300799
	seconds, nanoseconds := t.Unix()
	return time.Unix(min(max(seconds, year1), year9999), nanoseconds).UTC()
}

// List emits a directory's entries in order of name, each directory before its own. It
// does not go down through links.
func (t *Tree) List(p string, depth int, emit func(wire.VolumeEntry) error) error {
	_, err := at(p, func(name, shown string) (struct{}, error) { return struct{}{}, list(t.root, name, shown, depth, emit) })
	return err
}

func list(above *os.Root, name, shown string, depth int, emit func(wire.VolumeEntry) error) error {
	dir, err := above.OpenRoot(name + "/.") // so that a FIFO is refused, and not waited for
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := namesIn(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if shown == "/" && name == uploadsDir {
			continue
		}
		e, err := describe(dir, name, path.Join(shown, name))
		if err == nil {
			err = emit(e)
		}
		if err == nil && depth > 1 && e.Type == wire.TypeDirectory {
			err = list(dir, name, e.Path, depth-1, emit)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // the machine may delete it meanwhile
			return err
		}
	}
	return nil
}

func namesIn(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// Read gives send a regular file, and as many bytes of it as the entry says.
func (t *Tree) Read(p string, send func(wire.VolumeEntry, io.Reader) error) error {
	_, err := at(p, func(name, shown string) (none struct{}, _ error) {
		info, err := t.root.Stat(name)
		if err := requireFile(shown, info, err); err != nil { // to open a device may set it off
			return none, err
		}
		f, err := t.root.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if err != nil {
			return none, err
		}
		defer f.Close()
		info, err = f.Stat()
		if err := requireFile(shown, info, err); err != nil {
			return none, err
		}
		return none, send(entryOf(shown, info), io.LimitReader(f, info.Size()))
	})
	return err
}

// requireFile takes the results of a stat.
func requireFile(shown string, info fs.FileInfo, err error) error {
	switch {
	case err != nil || info.Mode().IsRegular():
		return err
	case info.IsDir():
		return unix.EISDIR
	}
	return errno.New(unix.EINVAL, "%s is not a regular file", shown)
}
