package volumes

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// dir is an open directory. Its methods take one name in it, and follow no link. So none
// passes O_DIRECTORY: package beneath says why.
type dir struct {
	*os.File
	// top says that it is the volume's own.
	top bool
}

func (d dir) fd() int { return int(d.Fd()) }

func (d dir) lstat(name string) (st unix.Stat_t, err error) {
	err = unix.Fstatat(d.fd(), name, &st, unix.AT_SYMLINK_NOFOLLOW)
	return st, err
}

func (d dir) Readlink(name string) (string, error) {
	target := make([]byte, unix.PathMax)
	n, err := unix.Readlinkat(d.fd(), name, target)
	return string(target[:max(n, 0)]), err
}

func typeOf(st unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

func fstat(f *os.File) (st unix.Stat_t, err error) {
	err = unix.Fstat(int(f.Fd()), &st)
	return st, err
}

// open opens a file for reading, if fits has nothing against it. It asks before the open too,
// since that may set off a device.
func (d dir) open(name string, fits func(unix.Stat_t) error) (*os.File, unix.Stat_t, error) {
	st, err := d.lstat(name)
	if err = cmp.Or(err, fits(st)); err != nil {
		return nil, st, err
	}
	fd, err := unix.Openat(d.fd(), name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, st, err
	}
	f := os.NewFile(uintptr(fd), name)
	st, err = fstat(f)
	if err = cmp.Or(err, fits(st)); err != nil {
		f.Close()
		return nil, st, err
	}
	return f, st, nil
}

// reserves reports whether a name is kept from callers.
func (d dir) reserves(name string) bool { return d.top && name == uploadsDir }

// OpenDir is openDir for a caller's path.
func (d dir) OpenDir(name string) (dir, error) {
	if d.reserves(name) {
		return dir{}, errReserved
	}
	return d.openDir(name)
}

func (d dir) openDir(name string) (dir, error) {
	f, _, err := d.open(name, func(st unix.Stat_t) error {
		if typeOf(st) != unix.S_IFDIR {
			return unix.ENOTDIR
		}
		return nil
	})
	return dir{f, d.top && name == "."}, err
}

// names reads the directory to its end, so it works once.
func (d dir) names() ([]string, error) {
	names, err := d.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

func (d dir) removeAll(name string) error {
	err := unix.Unlinkat(d.fd(), name, 0)
	if !errors.Is(err, unix.EISDIR) {
		return err
	}
	inner, err := d.openDir(name)
	if err != nil {
		return err
	}
	defer inner.Close()
	names, err := inner.names()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := inner.removeAll(name); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return unix.Unlinkat(d.fd(), name, unix.AT_REMOVEDIR)
}
