package tartree

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/roostvm/roost/internal/beneath"
)

// dir is an open directory of the tree that is being unpacked. Give its Root single names:
// package beneath says why.
type dir struct {
	*os.Root
	// path leads to it from the top, through no link.
	path string
	// makes says that OpenDir makes what is missing.
	makes bool
}

func (d dir) Readlink(name string) (string, error) {
	target, err := d.Root.Readlink(name)
	return filepath.ToSlash(target), err
}

func (d dir) OpenDir(name string) (dir, error) {
	inner, err := d.OpenRoot(name)
	if d.makes && errors.Is(err, fs.ErrNotExist) {
		if err = d.Mkdir(name, 0o755); err == nil || errors.Is(err, fs.ErrExist) {
			inner, err = d.OpenRoot(name)
		}
	}
	if err == nil && name != "." && !d.holds(name, inner) {
		inner.Close()
		err = errNotDirectory
	}
	return dir{inner, filepath.Join(d.path, name), d.makes}, err
}

// holds is false if a link has led to inner.
func (d dir) holds(name string, inner *os.Root) bool {
	named, err := d.Lstat(name)
	opened, openedErr := inner.Lstat(".")
	return err == nil && openedErr == nil && os.SameFile(named, opened)
}

// enter opens the directory at a path, and makes it if it is missing.
func (d dir) enter(path string) (dir, error) {
	d.makes = true
	inner, _, err := beneath.Resolve(d, filepath.ToSlash(path)+"/", true)
	return inner, err
}

// at runs f on the last name of a path, in its directory.
func (d dir) at(path string, followLast bool, f func(parent dir, name string) error) error {
	parent, name, err := beneath.Resolve(d, filepath.ToSlash(path), followLast)
	if err != nil {
		return err
	}
	defer parent.Close()
	return f(parent, name)
}
