package treediff

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"
)

// How the kernel marks an upper directory that does not simply extend the lower
// one of its name: it hides that one, or was renamed from another.
const (
	overlayAttributes = "trusted.overlay."
	opaqueAttribute   = overlayAttributes + "opaque"
	redirectAttribute = overlayAttributes + "redirect"
)

// none stands for a descriptor of a directory that a layer lacks.
const none = -1

// directory is an open directory of an overlay.
type directory struct{ upper, lower int }

func (d directory) close() {
	for _, fd := range []int{d.upper, d.lower} {
		if fd != none {
			unix.Close(fd)
		}
	}
}

// entry is what an overlay shows under a name. It lasts as long as its parent.
type entry struct {
	unix.Stat_t
	parent  directory
	name    string
	written bool // it is in the upper layer
}

// find returns nil if the overlay shows nothing under name.
func (d directory) find(name string) (*entry, error) {
	e := &entry{parent: d, name: name}
	for _, e.written = range []bool{true, false} {
		if e.layer() == none {
			continue
		}
		switch err := unix.Fstatat(e.layer(), name, &e.Stat_t, unix.AT_SYMLINK_NOFOLLOW); {
		case errors.Is(err, unix.ENOENT):
		case err != nil:
			return nil, err
		case e.Mode&unix.S_IFMT == unix.S_IFCHR && e.Rdev == 0: // a whiteout
			return nil, nil
		default:
			return e, nil
		}
	}
	return nil, nil
}

// layer is the directory that holds the entry's inode.
func (e *entry) layer() int {
	if e.written {
		return e.parent.upper
	}
	return e.parent.lower
}

func (e *entry) isDir() bool { return e != nil && e.fileType() == Directory }

func (e *entry) fileType() Type {
	switch e.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		return File
	case unix.S_IFDIR:
		return Directory
	case unix.S_IFLNK:
		return Symlink
	}
	return Other
}

// open is only for files and directories.
func (e *entry) open() (int, error) { return openIn(e.layer(), e.name, 0) }

// enter opens a directory. Anything else, nil included, gives an empty one. The
// caller closes the result after an error too.
func (e *entry) enter(base int) (d directory, err error) {
	d = directory{none, none}
	if !e.isDir() {
		return d, nil
	}
	if !e.written {
		d.lower, err = e.open()
		return d, err
	}
	if d.upper, err = e.open(); err != nil {
		return d, err
	}
	opaque, opaqueErr := attribute(d.upper, opaqueAttribute)
	redirect, redirectErr := attribute(d.upper, redirectAttribute)
	if err := errors.Join(opaqueErr, redirectErr); err != nil || opaque == "y" {
		return d, err
	}
	root, path := e.parent.lower, e.name
	if redirect != "" {
		path = redirect
	}
	if strings.HasPrefix(path, "/") {
		root = base
	}
	if root == none {
		return d, nil
	}
	d.lower, err = openIn(root, path, unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return d, nil
	}
	return d, err
}

// openIn opens a path below root without following links. It returns none with
// an error.
func openIn(root int, path string, flags uint64) (int, error) {
	fd, err := unix.Openat2(root, path, &unix.OpenHow{
		Flags:   flags | unix.O_RDONLY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	})
	if err != nil {
		return none, err
	}
	return fd, nil
}

// readNames reads a directory that has just been opened.
func readNames(fd int) (names []string, err error) {
	if fd == none {
		return nil, nil
	}
	buf := make([]byte, 8<<10)
	for {
		n, err := unix.ReadDirent(fd, buf)
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buf[:n], -1, names)
	}
}

// attribute returns "" for an extended attribute that is not set.
func attribute(fd int, name string) (string, error) {
	return sized(func(buf []byte) (int, error) { return unix.Fgetxattr(fd, name, buf) })
}

// sized makes a call that tells the size of its result when it has no buffer.
func sized(get func([]byte) (int, error)) (string, error) {
	size, err := get(nil)
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return "", nil
	} else if err != nil || size == 0 {
		return "", err
	}
	buf := make([]byte, size)
	size, err = get(buf)
	return string(buf[:max(size, 0)]), err
}
