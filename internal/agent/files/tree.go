package files

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// List calls emit with each entry of a directory, or with a file's own. Below
// the top, it follows no links and passes over directories that it cannot read.
func List(path string, l wire.List, emit func(wire.Entry) error) error {
	if _, err := filepath.Match(l.Pattern, ""); err != nil {
		return errno.New(unix.EINVAL, "pattern %q is not a valid glob", l.Pattern)
	}
	top, err := Stat(path)
	if err != nil {
		return err
	}
	if top.Type != wire.TypeDirectory {
		return emit(top)
	}
	children, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	return lister{l, path, emit}.walk("", children)
}

type lister struct {
	wire.List
	top  string
	emit func(wire.Entry) error
}

func (l lister) walk(dir string, children []fs.DirEntry) error {
	for _, child := range children {
		name := filepath.Join(dir, child.Name())
		path := filepath.Join(l.top, name)
		if l.matches(name) {
			if info, err := child.Info(); err == nil {
				if err := l.emit(entry(path, info)); err != nil {
					return err
				}
			}
		}
		if l.Recursive && child.IsDir() {
			below, _ := os.ReadDir(path)
			if err := l.walk(name, below); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l lister) matches(name string) bool {
	if !strings.Contains(l.Pattern, "/") {
		name = filepath.Base(name)
	}
	matched, _ := filepath.Match(l.Pattern, name)
	return matched || l.Pattern == ""
}

// Delete removes a file, a link or a directory, and calls emit with each path
// that it has removed. It stops at the first failure.
func Delete(path string, d wire.Delete, emit func(string) error) error {
	if d.Path.Path == "" || path == "/" {
		return errno.New(unix.EINVAL, "name a file or directory to delete, other than /")
	}
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	return remove(path, d.Recursive && info.IsDir(), emit)
}

func remove(path string, descend bool, emit func(string) error) error {
	if descend {
		children, _ := os.ReadDir(path) // an empty one can go even if it is unreadable
		for _, child := range children {
			if err := remove(filepath.Join(path, child.Name()), child.IsDir(), emit); err != nil {
				return err
			}
		}
	}
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return errno.At(path, err)
	}
	return emit(path)
}
