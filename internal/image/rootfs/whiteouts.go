package rootfs

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
)

// applyChange applies an entry of a layer. A whiteout hides only what the layers
// below have, wherever it stands in its own.
func (t *Tree) applyChange(e entry) error {
	parent, name := path.Dir(e.path), path.Base(e.path)
	hidden, isWhiteout := strings.CutPrefix(name, whiteoutPrefix)
	switch {
	case strings.Contains("/"+parent, "/"+whiteoutPrefix): // AUFS's own files
		return nil
	case !isWhiteout:
		return t.add(e)
	case hidden == "", hidden == ".", hidden == "..":
		return refusal("is a whiteout that names no file")
	case t.fresh == nil:
		return nil
	}
	d, err := t.resolve(parent, toHide)
	if missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer d.close()
	t.markFresh(d.path)
	if name == opaqueMarker {
		return t.hideWithin(d)
	}
	return d.change(func() error { return t.hide(d, hidden) })
}

// markFresh notes that the present layer has a file, and so the directories above it.
func (t *Tree) markFresh(name string) {
	for ; t.fresh != nil && !t.fresh.has(name); name = path.Dir(name) {
		t.fresh[keyOf(name)] = false
	}
}

func (t *Tree) hide(d dir, name string) error {
	if !t.fresh.has(d.join(name)) {
		return t.remove(d, name)
	}
	inner, err := t.open(d.join(name))
	if missing(err) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	defer inner.close()
	return t.hideWithin(inner)
}

func (t *Tree) hideWithin(d dir) error {
	if t.fresh[keyOf(d.path)] {
		return nil
	}
	t.fresh[keyOf(d.path)] = true
	return d.change(func() error { return t.each(d.path, t.hide) })
}

// remove deletes a name and all that is below it, if it exists.
func (t *Tree) remove(d dir, name string) error {
	err := unix.Unlinkat(d.fd, name, 0)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if !errors.Is(err, unix.EISDIR) {
		return err
	}
	if err := t.each(d.join(name), t.remove); err != nil {
		return err
	}
	return unix.Unlinkat(d.fd, name, unix.AT_REMOVEDIR)
}

// each calls f, which may remove it, for every name in a directory.
func (t *Tree) each(path string, f func(d dir, name string) error) error {
	d, err := t.open(path)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(d.fd), path)
	defer file.Close()
	for {
		names, err := file.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := f(d, name); err != nil {
				return err
			}
		}
	}
}
