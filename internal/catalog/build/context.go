package build

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/oci"
	"github.com/roostvm/roost/internal/tartree/subtree"
)

const (
	// MaxContextBytes bounds the files of a context.
	MaxContextBytes = 4 << 30
	// maxIndexBytes bounds the memory for their names, each at entryCost more.
	maxIndexBytes = 256 << 20
	entryCost     = 256
	maxNameBytes  = 4096
	maxPadding    = 1 << 20
	// roomStep is how much is written between two looks at the free space.
	roomStep = 16 << 20
)

// Context is the files that a user has sent with a build. It is never unpacked:
// the contents lie in one file of the host, and the names only in memory. It is a
// subtree.Tree.
type Context struct {
	spool   *os.File
	entries map[string]*contextEntry
	// size is that of spool, and index what entries takes.
	size, index int64
	// skipped is what was read and not kept, and limit bounds it together with size.
	skipped, limit int64
}

type contextEntry struct {
	kind         byte
	mode         int64
	modTime      time.Time
	offset, size int64
	target       string
	children     []string
}

// Limits bound a context's files.
type Limits struct {
	Bytes int64
	// Room returns how many more bytes the host can spare.
	Room func() int64
}

// ReadContext takes in an untrusted tar archive, which may be compressed, and keeps
// its contents in a file in dir. A nil archive is an empty context.
func ReadContext(archive io.Reader, dir string, limits Limits) (_ *Context, err error) {
	c := &Context{entries: map[string]*contextEntry{"/": newDirectory()}, limit: limits.Bytes}
	if c.spool, err = os.Create(filepath.Join(dir, "context")); err != nil {
		return nil, err
	}
	if archive != nil {
		if err := c.read(archive, limits); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	for _, e := range c.entries {
		slices.Sort(e.children)
	}
	return c, nil
}

func newDirectory() *contextEntry {
	return &contextEntry{kind: tar.TypeDir, mode: 0o755, modTime: time.Now()}
}

// Close frees the context.
func (c *Context) Close() error { return c.spool.Close() }

func (c *Context) read(r io.Reader, limits Limits) error {
	plain, err := oci.Decompress(r)
	if err != nil {
		return damaged("the context", err)
	}
	defer plain.Close()
	var checked int64 // the size for which there was room
	for archive := newEntries(unending{plain}, limits.Bytes); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			// A checksum may follow, and the stream's own end.
			if _, err = io.CopyN(io.Discard, plain, maxPadding); errors.Is(err, io.EOF) {
				return nil
			} else if err == nil {
				err = errors.New("more data follows its end")
			}
		}
		if errors.Is(err, errMostlyHeaders) {
			return fault.New(fault.TooLarge, "the context has too many files, or headers that are too large; name what the build does not need in .dockerignore")
		} else if err != nil {
			return damaged("the context", err)
		}
		if h.Size > limits.Bytes-c.size-c.skipped {
			return fault.New(fault.TooLarge, "the context is over the limit of %s at %.200q; name what the build does not need in .dockerignore",
				units.BytesSize(float64(limits.Bytes)), h.Name)
		}
		if end := c.size + h.Size; end > checked {
			if checked = end + roomStep; limits.Room() < h.Size+roomStep {
				return fault.New(fault.NoSpace, "the server has no room for the context; free space on its host, or name what the build does not need in .dockerignore")
			}
		}
		if err := c.add(h, archive); err != nil {
			return err
		}
	}
}

func damaged(what string, err error) error {
	return fault.New(fault.Invalid, "%s cannot be read as a tar archive: %.200v", what, err)
}

// unending makes the end of the input an error. tar.Reader stops at the end marker,
// and would otherwise accept an archive that is cut between entries.
type unending struct{ io.Reader }

func (u unending) Read(p []byte) (int, error) {
	n, err := u.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		if err = nil; n == 0 {
			err = io.ErrUnexpectedEOF
		}
	}
	return n, err
}

// localName makes an archive's name absolute, and refuses one that leaves the root.
func localName(name string) (string, error) {
	if clean := path.Clean(name); len(name) > maxNameBytes || clean == ".." || strings.HasPrefix(clean, "../") {
		return "", fault.New(fault.Invalid, "the name %.200q is too long or leads out of its archive", name)
	}
	return path.Join("/", name), nil
}

func (c *Context) add(h *tar.Header, contents io.Reader) error {
	name, err := localName(h.Name)
	if err != nil {
		return err
	}
	e := &contextEntry{kind: h.Typeflag, mode: h.Mode & 0o7777, modTime: h.ModTime}
	switch h.Typeflag {
	case tar.TypeDir:
	case tar.TypeSymlink:
		e.target = strings.Clone(h.Linkname) // or it keeps all of a long header
	case tar.TypeLink:
		first := c.entries[path.Join("/", h.Linkname)]
		if first == nil || first.kind == tar.TypeDir {
			return fault.New(fault.Invalid, "in the context, %.200q is a hard link to no earlier file", h.Name)
		}
		*e = *first
	case tar.TypeReg, tar.TypeGNUSparse:
		e.kind, e.offset, e.size = tar.TypeReg, c.size, h.Size
		c.size += h.Size
		if _, err := io.Copy(c.spool, contents); err != nil {
			if _, ours := errors.AsType[*fs.PathError](err); ours {
				return err
			}
			return damaged("the context", err)
		}
	default:
		// A build has no use for devices, FIFOs and unknown types, of which the last have data.
		n, err := io.Copy(io.Discard, contents)
		if c.skipped += n; err != nil {
			return damaged("the context", err)
		}
		return c.count(name)
	}
	return c.put(strings.Clone(name), e)
}

func (c *Context) count(names ...string) error {
	if c.index += entryCost + int64(len(strings.Join(names, ""))); c.index > maxIndexBytes {
		return fault.New(fault.TooLarge, "the context has too many files; name what the build does not need in .dockerignore")
	}
	return nil
}

func (c *Context) put(name string, e *contextEntry) error {
	if err := c.count(name, e.target); err != nil {
		return err
	}
	if old := c.entries[name]; old != nil {
		if (old.kind == tar.TypeDir) != (e.kind == tar.TypeDir) {
			return fault.New(fault.Invalid, "the context has %.200q both as a directory and as a file", name)
		}
		e.children, c.entries[name] = old.children, e
		return nil
	}
	dir := path.Dir(name)
	if parent := c.entries[dir]; parent == nil || parent.kind != tar.TypeDir {
		if err := c.put(dir, newDirectory()); err != nil {
			return err
		}
	}
	c.entries[name] = e
	c.entries[dir].children = append(c.entries[dir].children, path.Base(name))
	return nil
}

func (c *Context) entry(name string) (*contextEntry, error) {
	if e := c.entries[name]; e != nil {
		return e, nil
	}
	return nil, &fs.PathError{Op: "read", Path: name, Err: fs.ErrNotExist}
}

// Stat gives every file to root.
func (c *Context) Stat(name string) (subtree.Entry, error) {
	e, err := c.entry(name)
	if err != nil {
		return subtree.Entry{}, err
	}
	return subtree.Entry{Header: tar.Header{Typeflag: e.kind, Mode: e.mode, ModTime: e.modTime, Size: e.size, Linkname: e.target}}, nil
}

// List implements subtree.Tree.
func (c *Context) List(dir string) ([]string, error) {
	e, err := c.entry(dir)
	if err != nil {
		return nil, err
	}
	return e.children, nil
}

// Open implements subtree.Tree.
func (c *Context) Open(name string) (io.ReadCloser, error) {
	e, err := c.entry(name)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(io.NewSectionReader(c.spool, e.offset, e.size)), nil
}
