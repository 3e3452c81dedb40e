package files

import (
	"crypto/rand"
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

// Write replaces the file at path with all of r, or leaves it as it was.
func Write(path string, w wire.Write, r io.Reader) (wire.Entry, error) {
	if w.Mode != nil && *w.Mode > 0o7777 {
		return wire.Entry{}, errno.New(unix.EINVAL, "mode %o is not a set of permission bits such as 644", *w.Mode)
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
	temp, err := os.OpenFile(dir+".roost-"+rand.Text(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return wire.Entry{}, err
	}
	info, err := fill(temp, r, old, w.Mode)
	if err = errors.Join(err, temp.Close()); err == nil {
		err = os.Rename(temp.Name(), target)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // the first failure says more
		return wire.Entry{}, err
	}
	syncDir(dir)
	return entry(path, info), nil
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
	// Hiding ReadFrom keeps the copy on our buffer.
	if _, err := io.CopyBuffer(struct{ io.Writer }{f}, r, make([]byte, wire.MaxData)); err != nil {
		return nil, err
	}
	mode := uint32(0o644)
	if old != nil {
		stat := old.Sys().(*syscall.Stat_t)
		// Only root can keep another's ownership, and set-id bits go with it.
		if mode = stat.Mode & 0o7777; f.Chown(int(stat.Uid), int(stat.Gid)) != nil {
			mode &= 0o777
		}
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

// syncDir makes a rename durable. The file is in place either way, and a
// directory that may be written need not be readable.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		dir.Close()
	}
}
