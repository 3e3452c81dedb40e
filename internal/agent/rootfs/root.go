// Package rootfs reads and writes a guest's root filesystem for the build of an
// image. It needs no program in the guest.
package rootfs

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/tartree/subtree"
)

// xattrPrefix leads the PAX record of an extended attribute.
const xattrPrefix = "SCHILY.xattr."

// Root is the directory at which a root filesystem shows. It is a subtree.Tree.
type Root string

// With calls f with the guest's root filesystem, without the mounts on it.
func With(f func(Root) error) error {
	if err := os.MkdirAll(ownRunDir, 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(ownRunDir, "root-")
	if err != nil {
		return err
	}
	defer os.Remove(dir)
	if err := unix.Mount("/", dir, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount the root on %s: %w", dir, err)
	}
	return errors.Join(f(Root(dir)), unix.Unmount(dir, unix.MNT_DETACH))
}

func (r Root) path(name string) string { return string(r) + name }

// failure names a file as the guest's user knows it.
func failure(op, name string, err error) error {
	if err == nil {
		return nil
	}
	if code, ok := errors.AsType[unix.Errno](err); ok {
		err = code
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// Stat takes devices and sockets for missing, since an image has no use for them.
func (r Root) Stat(name string) (subtree.Entry, error) {
	var st unix.Stat_t
	if err := unix.Lstat(r.path(name), &st); err != nil {
		return subtree.Entry{}, failure("read", name, err)
	}
	e := subtree.Entry{Header: tar.Header{
		Mode: int64(st.Mode & 0o7777), Uid: int(st.Uid), Gid: int(st.Gid), ModTime: time.Unix(st.Mtim.Unix()),
	}}
	var err error
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		e.Typeflag, e.PAXRecords = tar.TypeDir, attributes(r.path(name), false)
	case unix.S_IFREG:
		e.Typeflag, e.Size, e.PAXRecords = tar.TypeReg, st.Size, attributes(r.path(name), st.Mode&0o111 != 0)
		if st.Nlink > 1 {
			e.ID = [2]uint64{st.Dev, st.Ino}
		}
	case unix.S_IFLNK:
		e.Typeflag = tar.TypeSymlink
		e.Linkname, err = os.Readlink(r.path(name))
	case unix.S_IFIFO:
		e.Typeflag = tar.TypeFifo
	default:
		err = unix.ENOENT
	}
	return e, failure("read", name, err)
}

// attributes returns the extended attributes that can be read, as PAX records.
func attributes(path string, program bool) map[string]string {
	const capability = "security.capability"
	names := strings.Split(filled(func(buf []byte) (int, error) { return unix.Llistxattr(path, buf) }), "\x00")
	if program && !slices.Contains(names, capability) {
		names = append(names, capability) // gVisor gives it out, but lists none
	}
	var records map[string]string
	for _, name := range names {
		if name == "" || strings.Contains(name, "=") || strings.HasPrefix(name, "trusted.") {
			continue
		}
		if value := filled(func(buf []byte) (int, error) { return unix.Lgetxattr(path, name, buf) }); value != "" {
			if records == nil {
				records = map[string]string{}
			}
			records[xattrPrefix+name] = value
		}
	}
	return records
}

// filled returns what a call puts in its buffer, or "" after a failure. It never asks
// for the size with an empty buffer, at which gVisor crashes.
func filled(call func([]byte) (int, error)) string {
	const usual, most = 256, 64 << 10
	buf := make([]byte, usual)
	n, err := call(buf)
	if errors.Is(err, unix.ERANGE) {
		buf = make([]byte, most)
		n, err = call(buf)
	}
	if err != nil {
		return ""
	}
	return string(buf[:n])
}

// List implements subtree.Tree.
func (r Root) List(dir string) ([]string, error) {
	f, err := os.OpenFile(r.path(dir), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, failure("list", dir, err)
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, failure("list", dir, err)
}

// Open implements subtree.Tree.
func (r Root) Open(name string) (io.ReadCloser, error) {
	f, err := os.OpenFile(r.path(name), os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, failure("read", name, err)
	}
	return f, nil
}

// Own is what roost has written into a root, by absolute path without links.
type Own struct {
	// Added holds files and whole directories.
	Added map[string]bool
	// Changed holds the contents that files would have without roost.
	Changed map[string][]byte
	// Parents are directories that are roost's if they hold nothing else.
	Parents map[string]bool
}

// Without returns the root as it would be without own.
func (r Root) Without(own Own) subtree.Tree { return unmarked{r, own} }

type unmarked struct {
	Root
	own Own
}

func (u unmarked) Stat(name string) (subtree.Entry, error) {
	if u.own.Added[name] || u.own.Parents[name] && u.empty(name) {
		return subtree.Entry{}, failure("read", name, unix.ENOENT)
	}
	e, err := u.Root.Stat(name)
	if contents, ok := u.own.Changed[name]; ok && e.Typeflag == tar.TypeReg {
		e.Size, e.ID = int64(len(contents)), [2]uint64{}
	}
	return e, err
}

func (u unmarked) empty(dir string) bool {
	if e, err := u.Root.Stat(dir); err != nil || e.Typeflag != tar.TypeDir {
		return false
	}
	names, err := u.List(dir)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool {
		_, err := u.Stat(dir + "/" + name)
		return err == nil
	})
}

func (u unmarked) Open(name string) (io.ReadCloser, error) {
	if contents, ok := u.own.Changed[name]; ok {
		return io.NopCloser(bytes.NewReader(contents)), nil
	}
	return u.Root.Open(name)
}
