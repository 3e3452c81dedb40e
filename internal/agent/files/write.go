package files

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/wire"
)

// Write replaces the file at path with all of r, or leaves it as it was.
func Write(path string, w wire.Write, r io.Reader) (wire.Entry, error) {
	if w.Mode != nil && *w.Mode > 0o7777 {
		return wire.Entry{}, badMode(*w.Mode)
	}
	target, old, err := follow(path)
	if err != nil {
		return wire.Entry{}, err
	}
	if old != nil {
		if err := requireRegular(path, old); err != nil {
			return wire.Entry{}, err
		}
	}
	dir, _ := filepath.Split(target)
	if w.MkdirParents {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return wire.Entry{}, err
		}
	}
	var info fs.FileInfo
	err = replace(target, func(temp *os.File) (err error) {
		info, err = fill(temp, r, old, w.Mode)
		return err
	})
	if err != nil {
		return wire.Entry{}, err
	}
	syncDir(dir)
	return entry(path, info), nil
}

// tempPrefix starts the name of a file that is not yet in its place.
const tempPrefix = ".roost-"

func isTemp(name string) bool {
	const randomLength = 26 // of rand.Text
	return strings.HasPrefix(name, tempPrefix) && len(name) == len(tempPrefix)+randomLength
}

// replacingMark follows tempPrefix in the name of a file that is to replace another. It is not
// among the letters of rand.Text.
const replacingMark = "0"

func tempBeside(path string, replacing bool) string {
	dir, _ := filepath.Split(path)
	if replacing {
		return dir + tempPrefix + replacingMark + rand.Text()[1:]
	}
	return dir + tempPrefix + rand.Text()
}

// place has build make a file under a temporary name, and renames that to path.
// After a failure path is as it was.
func place(path string, build func(temp string) error) error {
	temp := tempBeside(path, false)
	err := build(temp)
	if err == nil {
		err = unix.Rename(temp, path) // os.Rename refuses to replace an empty directory
	}
	if err != nil {
		discard(temp)
	}
	return err
}

// discard removes what it can of a temporary file or tree, which may hold
// directories that are read-only.
func discard(temp string) {
	_ = filepath.WalkDir(temp, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	_ = os.RemoveAll(temp)
}

// replace is place for a regular file.
func replace(path string, write func(*os.File) error) error {
	return place(path, func(temp string) error {
		f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return cmp.Or(write(f), f.Close())
	})
}

// follow resolves the links at the end of path, to a file that need not exist.
// It cleans no path: only the kernel knows where ".." leads after a link.
func follow(path string) (target string, info fs.FileInfo, err error) {
	const maxLinks = 40
	for range maxLinks {
		info, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return path, nil, nil
		}
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			return path, info, err
		}
		link, err := os.Readlink(path)
		if err != nil {
			return "", nil, err
		}
		if dir, _ := filepath.Split(path); !strings.HasPrefix(link, "/") {
			link = dir + link
		}
		path = link
	}
	return "", nil, unix.ELOOP
}

func fill(f *os.File, r io.Reader, old fs.FileInfo, wanted *uint32) (fs.FileInfo, error) {
	if err := atomicfile.Fill(f, r); err != nil {
		return nil, err
	}
	mode := uint32(0o644)
	if old != nil {
		mode = takeOwner(f.Name(), old)
	}
	if wanted != nil {
		mode = *wanted
	}
	if err := unix.Fchmod(int(f.Fd()), mode); err != nil {
		return nil, err
	}
	if err := f.Sync(); err != nil {
		return nil, err
	}
	return f.Stat()
}

// takeOwner gives path the owner of model, and returns the mode that goes with
// that. Only root can keep another's ownership, and set-id bits go with it.
func takeOwner(path string, model fs.FileInfo) (mode uint32) {
	stat := model.Sys().(*syscall.Stat_t)
	if os.Lchown(path, int(stat.Uid), int(stat.Gid)) != nil {
		return stat.Mode & (0o777 | unix.S_ISVTX)
	}
	return stat.Mode & 0o7777
}

// syncDir makes a rename durable. The file is in place either way, and a
// directory that may be written need not be readable.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
