// Package rootfs unpacks untrusted tar streams into an image's directory tree, or
// onto a new machine's disk.
//
// It runs as root on the host, and keeps to three rules. A directory is opened
// only by Tree.open, which cannot leave the root and follows no link. Every other
// call names one element in such a directory, and does not follow it. Nothing that
// exists is written to: a file is replaced by a new one.
package rootfs

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
)

// Tree is a root filesystem in the making. After an error it is fit only to be
// closed and removed.
type Tree struct {
	root  int
	meter meter
	// fresh has what the present layer made, which its whiteouts spare. It is nil
	// in the first layer, where they have nothing to hide. A directory's value is
	// true once nothing older is left in it.
	fresh pathMap
	// devices has the device nodes that were left out, for the hard links to them.
	devices pathMap
	// inheritsACLs is set once some directory may have a default ACL.
	inheritsACLs  bool
	hasAttributes bool
	// upper is the upper layer, if the tree is a machine's overlay.
	upper  *os.File
	buffer []byte
}

// Create makes an empty tree at dir. Only root may be able to reach dir's parent,
// since the tree will hold programs that are setuid.
func Create(dir string, limits Limits) (*Tree, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	t, err := openTree(dir, limits)
	if err != nil {
		return nil, err
	}
	if err := t.describe(t.root, impliedDir()); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	return t, nil
}

func openTree(dir string, limits Limits) (*Tree, error) {
	root, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	return &Tree{root: root, meter: meter{Limits: limits}, devices: pathMap{}, buffer: make([]byte, 256<<10)}, nil
}

// Close releases the tree, and leaves its files.
func (t *Tree) Close() error { return unix.Close(t.root) }

// Devices counts the device nodes that were left out.
func (t *Tree) Devices() int { return len(t.devices) }

// CheckRoomToPack fails if the host has no room for the tree's packed copy.
func (t *Tree) CheckRoomToPack() error { return t.meter.CheckRoom(t.meter.packed()) }

// AddLayer applies an OCI layer, and reads r to its end. Some tools write no end
// marker, so it is the caller's digest that tells whether the layer was whole.
func (t *Tree) AddLayer(ctx context.Context, r io.Reader) error {
	if t.meter.entries > 0 {
		t.fresh = pathMap{}
	}
	return t.unpack(&stream{ctx: ctx, r: r, meter: &t.meter}, t.applyChange)
}

// AddAll unpacks a tar in which no name is a whiteout, and reads r to its end.
func (t *Tree) AddAll(ctx context.Context, r io.Reader) error {
	return t.unpack(&stream{ctx: ctx, r: r, meter: &t.meter, needsEnd: true}, t.add)
}

// entry is a member of a tar.
type entry struct {
	*tar.Header
	// path is clean, and relative to the root.
	path    string
	content io.Reader
}

func (t *Tree) unpack(s *stream, apply func(entry) error) error {
	for members := tar.NewReader(s); ; {
		header, err := members.Next()
		switch {
		case errors.Is(err, io.EOF) && s.starved && s.needsEnd:
			return s.explain(io.ErrUnexpectedEOF)
		case errors.Is(err, io.EOF):
			_, err := io.Copy(io.Discard, s)
			return err
		case err != nil:
			return s.explain(err)
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		e := entry{Header: header, content: content{members, s}}
		if e.path, err = Clean(header.Name); err != nil {
			return err
		}
		if err := t.meter.addEntry(); err != nil {
			return err
		}
		if err := apply(e); s.err != nil {
			return s.err
		} else if err != nil {
			return explainEntry(e, err)
		}
	}
}

// refusal is what is wrong with an entry, in words that follow its name.
type refusal string

func (r refusal) Error() string { return string(r) }

// refusalByErrno has the failures that are an entry's doing, and not the host's.
var refusalByErrno = map[unix.Errno]refusal{
	unix.ENOTDIR:      "lies below something that is not a directory",
	unix.ENAMETOOLONG: errTooLong,
	unix.EMLINK:       "is one link too many for the server's filesystem",
}

// refusalOf returns "" for an error that is not an entry's doing.
func refusalOf(err error) refusal {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return refusalByErrno[errno]
	}
	why, _ := errors.AsType[refusal](err)
	return why
}

func explainEntry(e entry, err error) error {
	switch why := refusalOf(err); {
	case why != "":
		return fault.New(fault.Invalid, "the entry %.200q %s", e.Name, why)
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return ErrNoRoom
	}
	return fmt.Errorf("unpack %.200q: %w", e.Name, err)
}
