// Package files does the agent's file operations. They take absolute paths and
// run with the permissions of the calling thread.
package files

import (
	"bytes"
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

// Resolve makes a path absolute, from start. A leading ~ stands for home.
func Resolve(p wire.Path, start, home string) (string, error) {
	if strings.ContainsRune(p.Path+p.WorkingDir, 0) {
		return "", errno.New(unix.EINVAL, "a path cannot hold a NUL byte")
	}
	path := start
	for _, step := range []string{p.WorkingDir, p.Path} {
		switch {
		case step == "~" || strings.HasPrefix(step, "~/"):
			path = filepath.Join(home, step[1:])
		case filepath.IsAbs(step):
			path = filepath.Clean(step)
		default:
			path = filepath.Join(path, step)
		}
	}
	return path, nil
}

func entry(path string, info fs.FileInfo) wire.Entry {
	e := wire.Entry{
		Name: filepath.Base(path), Path: path, Type: wire.TypeFile,
		Size: info.Size(), Mode: info.Sys().(*syscall.Stat_t).Mode & 0o7777, ModTime: info.ModTime().UTC(),
	}
	if year := e.ModTime.Year(); year < 0 || year > 9999 {
		e.ModTime = e.ModTime.AddDate(min(max(year, 1), 9998)-year, 0, 0) // JSON has no other years
	}
	switch info.Mode().Type() {
	case fs.ModeDir:
		e.Type = wire.TypeDirectory
	case fs.ModeSymlink:
		e.Type = wire.TypeSymlink
	}
	return e
}

// Stat describes a file. It follows a symbolic link whose target exists.
func Stat(path string) (wire.Entry, error) {
	info, err := os.Stat(path)
	if err != nil {
		if info, _ = os.Lstat(path); info == nil {
			return wire.Entry{}, err
		}
	}
	return entry(path, info), nil
}

// requireRegular refuses what may block forever or has no end.
func requireRegular(path string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular():
		return errno.New(unix.EINVAL, "%s is not a regular file; reach it with a command", path)
	}
	return nil
}

// Read calls send with a regular file's entry and a reader of exactly the bytes from
// offset up to that size.
func Read(path string, offset int64, send func(wire.Entry, io.Reader) error) error {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if err := requireRegular(path, info); err != nil {
		return err
	}
	e := entry(path, info)
	if e.Size > wire.MaxData {
		left := max(0, e.Size-offset)
		return send(e, &exact{io.LimitedReader{R: io.NewSectionReader(f, offset, left), N: left}, path})
	}
	// Files in /proc and /sys state a small size that is not theirs.
	const maxUnsized = 16 << 20
	data, err := io.ReadAll(io.LimitReader(f, maxUnsized+1))
	if err != nil {
		return err
	}
	if len(data) > maxUnsized {
		return errno.New(unix.EFBIG, "%s is far longer than its stated size; read it with a command", path)
	}
	e.Size = int64(len(data))
	return send(e, bytes.NewReader(data[min(offset, e.Size):]))
}

type exact struct {
	rest io.LimitedReader
	path string
}

func (e *exact) Read(p []byte) (int, error) {
	n, err := e.rest.Read(p)
	if errors.Is(err, io.EOF) && e.rest.N > 0 {
		return n, errno.New(unix.EIO, "%s shrank while it was read; read it again", e.path)
	}
	return n, err
}
