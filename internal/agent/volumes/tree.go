package volumes

import (
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/beneath"
	"github.com/roostvm/roost/internal/wire"
)

// Tree is the files of one volume, as the host's calls reach them. No path and no link
// leads out of it.
type Tree struct {
	top     dir
	uploads *uploads
	// device says that this kernel has the filesystem, and so must sync it.
	device bool
}

// Close lets go of the volume.
func (t *Tree) Close() error { return t.top.Close() }

// at runs f on a caller's path, made clean and absolute, and words its failure.
func at(p string, f func(p string) error) error {
	name := path.Clean(strings.TrimLeft(p, "/"))
	if strings.HasPrefix(name+"/", "../") {
		return errno.New(unix.EINVAL, "%q is outside the volume", p)
	}
	p = path.Join("/", name)
	err := f(p)
	if errors.Is(err, beneath.ErrOutside) {
		return errno.New(unix.EXDEV, "%s: a link on this path is absolute or leads out of the volume; use the path of its target", p)
	}
	if errors.Is(err, unix.ENOSPC) {
		return errno.New(unix.ENOSPC, "%s: the volume is full; remove some of its files", p)
	}
	return errno.At(p, err)
}

// in runs f on the last name of a path, in its directory.
func (t *Tree) in(p string, followLast bool, f func(d dir, name string) error) error {
	d, name, err := beneath.Resolve(t.top, p, followLast)
	if err != nil {
		return err
	}
	defer d.Close()
	if d.reserves(name) {
		return errReserved
	}
	return f(d, name)
}

// Stat describes a file, and a link as itself.
func (t *Tree) Stat(p string) (e wire.VolumeEntry, err error) {
	err = at(p, func(p string) (err error) {
		e, err = t.stat(p, false)
		return err
	})
	return e, err
}

func (t *Tree) stat(p string, followLast bool) (e wire.VolumeEntry, err error) {
	err = t.in(p, followLast, func(d dir, name string) (err error) {
		e, err = describe(d, name, p)
		return err
	})
	return e, err
}

func describe(d dir, name, shown string) (wire.VolumeEntry, error) {
	st, err := d.lstat(name)
	e := entryOf(shown, st)
	if err == nil && e.Type == wire.TypeSymlink {
		e.Target, err = d.Readlink(name)
	}
	return e, err
}

func entryOf(shown string, st unix.Stat_t) wire.VolumeEntry {
	e := wire.VolumeEntry{
		Entry: wire.Entry{Name: path.Base(shown), Path: shown, Type: wire.TypeOther, Size: st.Size, Mode: st.Mode & 0o7777, ModTime: timeOf(st.Mtim)},
		UID:   st.Uid, GID: st.Gid, AccessTime: timeOf(st.Atim), ChangeTime: timeOf(st.Ctim),
	}
	switch typeOf(st) {
	case unix.S_IFREG:
		e.Type = wire.TypeFile
	case unix.S_IFDIR:
		e.Type = wire.TypeDirectory
	case unix.S_IFLNK:
		e.Type = wire.TypeSymlink
	}
	return e
}

// timeOf keeps to the years that JSON can hold.
func timeOf(t unix.Timespec) time.Time {
	const year1, year9999 = -62135596800, 253402300799
	seconds, nanoseconds := t.Unix()
	return time.Unix(min(max(seconds, year1), year9999), nanoseconds).UTC()
}

// List emits a directory's entries in order of name, each directory before its own. It
// does not go down through links.
func (t *Tree) List(p string, depth int, emit func(wire.VolumeEntry) error) error {
	return at(p, func(p string) error {
		return t.in(p, true, func(d dir, name string) error { return list(d, name, p, depth, emit) })
	})
}

func list(above dir, name, shown string, depth int, emit func(wire.VolumeEntry) error) error {
	d, err := above.OpenDir(name)
	if err != nil {
		return err
	}
	defer d.Close()
	names, err := d.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if d.reserves(name) {
			continue
		}
		e, err := describe(d, name, path.Join(shown, name))
		if err == nil {
			err = emit(e)
		}
		if err == nil && depth > 1 && e.Type == wire.TypeDirectory {
			err = list(d, name, e.Path, depth-1, emit)
		}
		if err != nil && !errors.Is(err, unix.ENOENT) { // the machine may delete it meanwhile
			return err
		}
	}
	return nil
}

// Read gives send a regular file, and as many bytes of it as the entry says.
func (t *Tree) Read(p string, send func(wire.VolumeEntry, io.Reader) error) error {
	return at(p, func(p string) error {
		return t.in(p, true, func(d dir, name string) error {
			f, st, err := d.open(name, func(st unix.Stat_t) error { return requireFile(p, st) })
			if err != nil {
				return err
			}
			defer f.Close()
			return send(entryOf(p, st), io.LimitReader(f, st.Size))
		})
	})
}

func requireFile(shown string, st unix.Stat_t) error {
	switch typeOf(st) {
	case unix.S_IFREG:
		return nil
	case unix.S_IFDIR:
		return unix.EISDIR
	}
	return errno.New(unix.EINVAL, "%s is not a regular file", shown)
}
