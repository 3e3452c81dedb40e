package client

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Files reaches a machine's files as the image's user. A relative path starts at the
// image's WORKDIR or else the home directory, for which a leading ~ stands.
type Files struct {
	machine *Machine
	asRoot  bool
}

// Files returns a handle on the machine's files.
func (m *Machine) Files() Files { return Files{machine: m} }

// AsRoot returns a handle that acts as root.
func (f Files) AsRoot() Files {
	f.asRoot = true
	return f
}

// FileInfo describes a file.
type FileInfo struct {
	Name string
	Path string
	Size int64
	// Mode holds the permission bits, and [fs.ModeDir] or [fs.ModeSymlink].
	Mode    fs.FileMode
	ModTime time.Time
}

// IsDir reports whether the file is a directory.
func (i FileInfo) IsDir() bool { return i.Mode.IsDir() }

// entry is a FileInfo as the API has it.
type entry struct {
	Name, Path, Type, Mode string
	Size                   int64
	ModTime                time.Time
}

func (e entry) info() (FileInfo, error) {
	bits, err := strconv.ParseUint(e.Mode, 8, 32)
	if err != nil {
		return FileInfo{}, fmt.Errorf("read the mode of %q: %w", e.Path, err)
	}
	mode := fs.FileMode(bits).Perm()
	switch e.Type {
	case "directory":
		mode |= fs.ModeDir
	case "symlink":
		mode |= fs.ModeSymlink
	}
	return FileInfo{Name: e.Name, Path: e.Path, Size: e.Size, Mode: mode, ModTime: e.ModTime}, nil
}

func (f Files) request(method, route, path string) request {
	query := url.Values{"path": {path}}
	if f.asRoot {
		query.Set("asRoot", "true")
	}
	return request{method: method, path: f.machine.path("/fs/" + route), query: query}
}

// Open streams a file's contents. A transfer that is cut short gives an error
// other than [io.EOF].
func (f Files) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return f.machine.client.open(ctx, f.request(http.MethodGet, "read", path))
}

// ReadFile returns a file's contents.
func (f Files) ReadFile(ctx context.Context, path string) ([]byte, error) {
	body, err := f.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// Write streams r into a file, making its directory if need be. The file is
// replaced whole once r ends with [io.EOF], and otherwise stays as it was. A
// perm of 0 keeps an existing file's mode and gives a new one 0644.
func (f Files) Write(ctx context.Context, path string, r io.Reader, perm fs.FileMode) error {
	req := f.request(http.MethodPut, "write", path)
	req.body = r
	if perm.Perm() != 0 {
		req.query.Set("mode", fmt.Sprintf("%04o", uint32(perm.Perm())))
	}
	return f.machine.client.call(ctx, req)
}

// WriteFile is [Files.Write] for contents that are in memory.
func (f Files) WriteFile(ctx context.Context, path string, data []byte, perm fs.FileMode) error {
	return f.Write(ctx, path, bytes.NewReader(data), perm)
}

// Stat describes a file.
func (f Files) Stat(ctx context.Context, path string) (FileInfo, error) {
	e, err := fetch[entry](ctx, f.machine.client, f.request(http.MethodGet, "stat", path))
	if err != nil {
		return FileInfo{}, err
	}
	return e.info()
}

// ReadDir lists a directory. Any other file lists as itself.
func (f Files) ReadDir(ctx context.Context, path string) ([]FileInfo, error) {
	type answer struct{ Entries []entry }
	a, err := fetch[answer](ctx, f.machine.client, f.request(http.MethodGet, "list", path))
	if err != nil {
		return nil, err
	}
	infos := make([]FileInfo, len(a.Entries))
	for i, e := range a.Entries {
		if infos[i], err = e.info(); err != nil {
			return nil, err
		}
	}
	return infos, nil
}

// Remove deletes a file or an empty directory.
func (f Files) Remove(ctx context.Context, path string) error {
	return f.machine.client.call(ctx, f.request(http.MethodDelete, "delete", path))
}

// RemoveTree deletes path and everything under it. A missing path is an error.
func (f Files) RemoveTree(ctx context.Context, path string) error {
	req := f.request(http.MethodDelete, "delete", path)
	req.query.Set("recursive", "true")
	return f.machine.client.call(ctx, req)
}

// ReadTar streams a directory as a tar archive, with names relative to it. The
// machine writes the archive, so unpack it as you would a stranger's.
func (f Files) ReadTar(ctx context.Context, dir string) (io.ReadCloser, error) {
	return f.machine.client.open(ctx, f.request(http.MethodGet, "tar", dir))
}

// WriteTar unpacks an uncompressed tar archive into a directory, which is made
// if missing. Each file is replaced whole; the tree is not.
func (f Files) WriteTar(ctx context.Context, dir string, archive io.Reader) error {
	req := f.request(http.MethodPut, "tar", dir)
	req.body = archive
	return f.machine.client.call(ctx, req)
}
