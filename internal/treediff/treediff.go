// Package treediff lists the paths that differ between two overlays on one base.
//
// It reads the layers themselves, so it visits only what either has written. The
// layers must not change meanwhile, and may hold anything: no link is followed.
package treediff

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Kind says what became of a path.
type Kind string

// The kinds of change.
const (
	Added    Kind = "added"
	Modified Kind = "modified"
	Deleted  Kind = "deleted"
)

// Type says what is at a path.
type Type string

// The types. Other is a device, a FIFO or a socket.
const (
	File      Type = "file"
	Directory Type = "directory"
	Symlink   Type = "symlink"
	Other     Type = "other"
)

// Change is one path that differs. Its Type is the later one, if there are two.
type Change struct {
	Path string
	Kind Kind
	Type Type
}

// MaxDepth bounds the nesting of directories, since each level holds descriptors.
const MaxDepth = 256

// ErrTooDeep means that directories are nested beyond MaxDepth.
var ErrTooDeep = errors.New("directories are nested too deeply")

// Layers are the open roots of a base and of two upper layers on it.
type Layers struct{ Base, From, To *os.File }

// Options narrows and shortens a comparison.
type Options struct {
	// Under is a clean, absolute path. Only it and what is below it are compared.
	// Empty means the root.
	Under string
	// Settled is for upper layers that are copies of one filesystem, both made
	// after this time. A file whose inode last changed before it, at the same
	// moment in both, is not read.
	Settled time.Time
}

// Compare calls emit with each change, parents first and siblings by name, until
// emit fails. Contents, type, mode, owner and extended attributes count; times
// do not.
func Compare(ctx context.Context, layers Layers, opts Options, emit func(Change) error) error {
	c := &comparison{
		ctx: ctx, emit: emit, base: int(layers.Base.Fd()), settled: opts.Settled,
		under: strings.FieldsFunc(opts.Under, func(r rune) bool { return r == '/' }),
	}
	from, fromErr := directory{upper: int(layers.From.Fd()), lower: c.base}.find(".")
	to, toErr := directory{upper: int(layers.To.Fd()), lower: c.base}.find(".")
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	return c.compare("/", 0, from, to)
}

type comparison struct {
	ctx     context.Context
	emit    func(Change) error
	base    int
	settled time.Time
	under   []string
	buffers [2][]byte
}

// compare visits a path, where either entry may be nil, and all below it.
func (c *comparison) compare(path string, depth int, from, to *entry) error {
	if err := c.ctx.Err(); err != nil {
		return err
	}
	if from == nil && to == nil || from != nil && to != nil && c.untouched(from, to) {
		return nil
	}
	if depth >= len(c.under) {
		if err := c.report(path, from, to); err != nil {
			return err
		}
	}
	if !from.isDir() && !to.isDir() {
		return nil
	}
	if depth == MaxDepth {
		return ErrTooDeep
	}
	return c.descend(path, depth, from, to)
}

// untouched reports whether two entries are the same, with all below them, by
// their inodes alone.
func (c *comparison) untouched(from, to *entry) bool {
	if from.written != to.written || from.Ino != to.Ino {
		return false
	}
	return !from.written || !from.isDir() && from.Ctim == to.Ctim && time.Unix(from.Ctim.Unix()).Before(c.settled)
}

func (c *comparison) report(path string, from, to *entry) error {
	switch {
	case from == nil:
		return c.emit(Change{path, Added, to.fileType()})
	case to == nil:
		return c.emit(Change{path, Deleted, from.fileType()})
	}
	same, err := c.equal(from, to)
	if err != nil {
		return fmt.Errorf("compare %.200q: %w", path, err)
	} else if same {
		return nil
	}
	return c.emit(Change{path, Modified, to.fileType()})
}

func (c *comparison) descend(path string, depth int, from, to *entry) error {
	before, beforeErr := from.enter(c.base)
	defer before.close()
	after, afterErr := to.enter(c.base)
	defer after.close()
	names, listErr := c.candidates(depth, before, after)
	if err := errors.Join(beforeErr, afterErr, listErr); err != nil {
		return fmt.Errorf("read %.200q: %w", path, err)
	}
	for _, name := range names {
		child := strings.TrimSuffix(path, "/") + "/" + name
		a, aErr := before.find(name)
		b, bErr := after.find(name)
		if err := errors.Join(aErr, bErr); err != nil {
			return fmt.Errorf("read %.200q: %w", child, err)
		}
		if err := c.compare(child, depth+1, a, b); err != nil {
			return err
		}
	}
	return nil
}

// candidates returns the names that may differ between two directories.
func (c *comparison) candidates(depth int, before, after directory) ([]string, error) {
	if depth < len(c.under) {
		return c.under[depth : depth+1], nil
	}
	sources := []int{before.upper, after.upper}
	if !sameInode(before.lower, after.lower) {
		sources = append(sources, before.lower, after.lower)
	}
	var names []string
	for _, fd := range sources {
		more, err := readNames(fd)
		if err != nil {
			return nil, err
		}
		names = append(names, more...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func sameInode(a, b int) bool {
	var x, y unix.Stat_t
	return a != none && b != none && unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Ino == y.Ino
}
