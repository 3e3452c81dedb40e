package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/tartree"
)

// place is one side of a copy: a path here or in a machine.
type place interface {
	String() string
	// machineName is empty for a local path.
	machineName() string
	// base is the name that the place gets inside a directory: "." where it stands
	// for a directory's contents, and never anything that leads outside.
	base() string
	parent() place
	join(name string) place

	// stat follows symbolic links.
	stat(ctx context.Context) (fs.FileMode, error)
	open(ctx context.Context) (io.ReadCloser, error)
	// write replaces the file whole, or leaves it as it was.
	write(ctx context.Context, contents io.Reader, perm fs.FileMode) error
	readTar(ctx context.Context) (io.ReadCloser, error)
	writeTar(ctx context.Context, archive io.Reader) error
}

func baseName(slashed string) string {
	if name := path.Base(slashed); name != ".." && name != "/" {
		return name
	}
	return "."
}

type remotePlace struct {
	files         client.Files
	machine, path string
}

func (p remotePlace) String() string      { return p.machine + ":" + p.path }
func (p remotePlace) machineName() string { return p.machine }
func (p remotePlace) base() string        { return baseName(p.path) }

func (p remotePlace) parent() place {
	if rest, inHome := strings.CutPrefix(p.path, "~/"); inHome { // Clean would let .. cancel the ~
		p.path = "~/" + path.Dir(path.Clean(rest))
	} else {
		p.path = path.Dir(path.Clean(p.path))
	}
	return p
}

func (p remotePlace) join(name string) place {
	p.path = strings.TrimSuffix(p.path, "/") + "/" + name
	return p
}

func (p remotePlace) stat(ctx context.Context) (fs.FileMode, error) {
	info, err := p.files.Stat(ctx, p.path)
	return info.Mode, err
}

func (p remotePlace) open(ctx context.Context) (io.ReadCloser, error) {
	return p.files.Open(ctx, p.path)
}

func (p remotePlace) write(ctx context.Context, contents io.Reader, perm fs.FileMode) error {
	return p.files.Write(ctx, p.path, contents, perm)
}

func (p remotePlace) readTar(ctx context.Context) (io.ReadCloser, error) {
	return p.files.ReadTar(ctx, p.path)
}

func (p remotePlace) writeTar(ctx context.Context, archive io.Reader) error {
	return p.files.WriteTar(ctx, p.path, archive)
}

type localPlace string

func (p localPlace) String() string      { return string(p) }
func (p localPlace) machineName() string { return "" }
func (p localPlace) base() string        { return baseName(filepath.ToSlash(string(p))) }
func (p localPlace) parent() place       { return localPlace(filepath.Dir(filepath.Clean(string(p)))) }

func (p localPlace) join(name string) place { return localPlace(filepath.Join(string(p), name)) }

func (p localPlace) stat(context.Context) (fs.FileMode, error) {
	info, err := os.Stat(string(p))
	if err != nil {
		return 0, err
	}
	return info.Mode(), nil
}

func (p localPlace) open(context.Context) (io.ReadCloser, error) { return os.Open(string(p)) }

func (p localPlace) write(_ context.Context, contents io.Reader, perm fs.FileMode) error {
	name := string(p)
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		return writeThrough(name, contents) // renaming over /dev/null would replace it
	}
	if target, err := filepath.EvalSymlinks(name); err == nil {
		name = target
	}
	temp, err := os.CreateTemp(filepath.Dir(name), ".roost-cp-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	err = atomicfile.Fill(temp, contents)
	if err == nil {
		err = errors.Join(temp.Chmod(perm), temp.Sync())
	}
	if err = errors.Join(err, temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), name)
}

func writeThrough(name string, contents io.Reader) error {
	f, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, contents)
	return errors.Join(err, f.Close())
}

func (p localPlace) readTar(context.Context) (io.ReadCloser, error) {
	r, w := io.Pipe()
	go func() { w.CloseWithError(tartree.Pack(w, string(p))) }()
	return r, nil
}

func (p localPlace) writeTar(_ context.Context, archive io.Reader) error {
	return tartree.Unpack(archive, string(p))
}
