//go:build linux

// Package layer packs a machine's files as tar: all of an image, or what a disk
// changes in one. The package image/rootfs unpacks both.
//
// The trees are untrusted and do not change meanwhile. Each file is reached by one name
// in an open directory, and no link is followed.
package layer

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// The PAX records that a tar of changes adds to the usual ones.
const (
	// DeletedRecord marks an empty file that stands for the removal of its path, with
	// all that is below it.
	DeletedRecord = "ROOST.deleted"
	// SparseRecord has the size of a file with holes. The entry's content is its
	// extents, each a header of ExtentHeader bytes and the data.
	SparseRecord = "ROOST.sparse"
	// ExtentHeader is an offset and a length, as big-endian numbers of 8 bytes.
	ExtentHeader = 16
)

// These bound the paths in a tar, which are relative to the root.
const (
	MaxPath  = unix.PathMax - 1
	MaxDepth = 1024
)

// maxLinkBytes bounds the memory for files of which some names are yet to come.
const maxLinkBytes = 256 << 20

// Unfit says why a tree cannot be packed, in words for its owner.
type Unfit string

func (u Unfit) Error() string { return string(u) }

// PackAll writes a whole tree. Devices and sockets are left out.
func PackAll(w io.Writer, root string) error { return pack(w, root, nil) }

// PackChanges writes what an overlay's upper layer changes. merged is where the overlay
// is mounted. The tar needs none of the overlay's attributes: a directory that was
// renamed or made anew is deleted and then written whole.
func PackChanges(w io.Writer, merged, upper string) error {
	dir, err := os.Open(upper)
	if err != nil {
		return err
	}
	defer dir.Close()
	return pack(w, merged, dir)
}

type packer struct {
	tar *tar.Writer
	// holes says that the tar may have SparseRecords.
	holes     bool
	links     map[[2]uint64]*link // by device and inode
	linkBytes int
	buffer    []byte
}

// link is a file with several names.
type link struct {
	first  string
	toCome uint64
}

func pack(w io.Writer, root string, upper *os.File) error {
	dir, err := os.Open(root)
	if err != nil {
		return err
	}
	defer dir.Close()
	var st unix.Stat_t
	if err := unix.Fstat(int(dir.Fd()), &st); err != nil {
		return err
	}
	p := &packer{tar: tar.NewWriter(w), holes: upper != nil, links: map[[2]uint64]*link{}, buffer: make([]byte, 128<<10)}
	if err := p.tree(dir, upper, headerOf(".", &st)); err != nil {
		return err
	}
	return p.tar.Close()
}

func headerOf(name string, st *unix.Stat_t) *tar.Header {
	return &tar.Header{
		Format: tar.FormatPAX, Name: name, Mode: int64(st.Mode & 0o7777), Uid: int(st.Uid), Gid: int(st.Gid),
		ModTime: time.Unix(st.Mtim.Unix()), PAXRecords: map[string]string{},
	}
}

func openIn(dir *os.File, name string, flags uint64) (*os.File, error) {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(int(dir.Fd()), name, &how)
	if err != nil {
		return nil, fmt.Errorf("open %q: %w", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// tree writes a directory with the names that upper has, or without one with all of them.
func (p *packer) tree(dir, upper *os.File, h *tar.Header) error {
	at := h.Name
	h.Typeflag, h.Name = tar.TypeDir, at+"/"
	if err := p.describe(dir, h); err != nil {
		return err
	}
	listed := dir
	if upper != nil {
		listed = upper
	}
	for {
		names, err := listed.Readdirnames(64)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := p.entry(dir, upper, path.Join(at, name)); err != nil {
				return err
			}
		}
	}
}

func (p *packer) entry(dir, upper *os.File, whole string) error {
	if len(whole) > MaxPath || strings.Count(whole, "/") >= MaxDepth {
		return Unfit(fmt.Sprintf("the path that begins %.100q has over %d bytes or %d levels; move or delete it", "/"+whole, MaxPath, MaxDepth))
	}
	var st unix.Stat_t
	name := path.Base(whole)
	if err := unix.Fstatat(int(dir.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil && !errors.Is(err, unix.ENOENT) {
		return fmt.Errorf("look at %q: %w", whole, err)
	}
	h, kind := headerOf(whole, &st), st.Mode&unix.S_IFMT
	switch kind {
	case unix.S_IFDIR:
		return p.directory(dir, upper, h)
	case unix.S_IFREG, unix.S_IFLNK, unix.S_IFIFO:
	default: // a whiteout, a device or a socket, each of which hides what the image has there
		if upper == nil {
			return nil
		}
		return p.deleted(whole)
	}
	first, err := p.firstName(whole, &st)
	switch {
	case err != nil:
		return err
	case first != whole:
		h.Typeflag, h.Linkname = tar.TypeLink, first
	case kind == unix.S_IFREG:
		return p.file(dir, h, &st)
	case kind == unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
	default:
		n, err := unix.Readlinkat(int(dir.Fd()), name, p.buffer)
		if err != nil {
			return fmt.Errorf("read the link %q: %w", whole, err)
		}
		h.Typeflag, h.Linkname = tar.TypeSymlink, string(p.buffer[:n])
	}
	return p.tar.WriteHeader(h)
}

func (p *packer) deleted(name string) error {
	return p.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, PAXRecords: map[string]string{DeletedRecord: "1"}})
}

func (p *packer) directory(parent, upperParent *os.File, h *tar.Header) error {
	dir, err := openIn(parent, path.Base(h.Name), unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	if upperParent == nil {
		return p.tree(dir, nil, h)
	}
	upper, err := openIn(upperParent, path.Base(h.Name), unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer upper.Close()
	for _, mark := range []string{"trusted.overlay.opaque", "trusted.overlay.redirect"} {
		if _, err := unix.Fgetxattr(int(upper.Fd()), mark, nil); errors.Is(err, unix.ENODATA) {
			continue
		} else if err != nil {
			return fmt.Errorf("read %s of %q: %w", mark, h.Name, err)
		}
		if err := p.deleted(h.Name); err != nil {
			return err
		}
		return p.tree(dir, nil, h)
	}
	return p.tree(dir, upper, h)
}

// firstName returns the name under which a file is in the tar, which is name if it is new.
func (p *packer) firstName(name string, st *unix.Stat_t) (string, error) {
	const overhead = 100 // of an entry in links
	id := [2]uint64{st.Dev, st.Ino}
	if st.Nlink < 2 {
		return name, nil
	}
	l := p.links[id]
	if l == nil {
		l = &link{first: name, toCome: uint64(st.Nlink)} //nolint:unconvert // narrower on arm64
		p.links[id] = l
		if p.linkBytes += overhead + len(name); p.linkBytes > maxLinkBytes {
			return "", Unfit(fmt.Sprintf("over %d files have several names, which is too many to keep track of; delete some", len(p.links)-1))
		}
	}
	if l.toCome--; l.toCome == 0 {
		delete(p.links, id)
		p.linkBytes -= overhead + len(l.first)
	}
	return l.first, nil
}
