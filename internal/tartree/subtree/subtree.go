// Package subtree packs the files that a step of a build copies, from a build's
// context on the host or from a machine's root in the guest.
//
// In the archive, what a directory holds is named "./" and a path below it, after
// an entry "./" for the directory itself. A file that was selected by itself has
// its bare name, since only the receiver can tell whether it keeps that name.
package subtree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
)

// Within leads the names of a directory's contents.
const Within = "./"

const maxLinks = 40

// Tree is a tree of files. Its names are absolute and clean, and lead through no
// symbolic link.
type Tree interface {
	// Stat does not follow a link. The header's name does not matter.
	Stat(name string) (Entry, error)
	// List returns a directory's names, in order.
	List(dir string) ([]string, error)
	Open(name string) (io.ReadCloser, error)
}

// Entry describes a file.
type Entry struct {
	tar.Header
	// ID is the same for all hard links to a file, and zero if it has only one name.
	ID [2]uint64
}

// Resolve follows the symbolic links in name as if the tree were the root. What
// does not exist is kept as it is written.
func Resolve(t Tree, name string) (string, error) {
	resolved, links := "/", 0
	for rest := name; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, step)
		e, err := t.Stat(next)
		if err != nil && !missing(err) {
			return "", err
		}
		if err != nil || e.Typeflag != tar.TypeSymlink {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "follow", Path: name, Err: syscall.ELOOP}
		}
		if rest = e.Linkname + "/" + rest; path.IsAbs(e.Linkname) {
			resolved = "/"
		}
	}
	return resolved, nil
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// Source is a file or a directory that a pattern has matched.
type Source struct {
	// Name is what it was matched as, and Path where its links lead.
	Name, Path string
	Entry
}

// Match finds what the patterns name. One with wildcards may match nothing; for
// any other, that is an error.
func Match(t Tree, patterns []string) (sources []Source, err error) {
	for _, pattern := range patterns {
		clean := path.Join("/", pattern)
		names, err := glob(t, clean)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pattern, err)
		}
		if len(names) == 0 {
			names = []string{clean} // brackets may be part of a name
		}
		for _, name := range names {
			source, err := find(t, name)
			switch {
			case err == nil:
				sources = append(sources, source)
			case !missing(err):
				return nil, err
			case !hasWildcard(pattern):
				return nil, fmt.Errorf("%s: %w", pattern, syscall.ENOENT)
			}
		}
	}
	return sources, nil
}

func hasWildcard(pattern string) bool { return strings.ContainsAny(pattern, "*?[") }

func find(t Tree, name string) (s Source, err error) {
	s.Name = path.Base(name)
	if s.Path, err = Resolve(t, name); err == nil {
		s.Entry, err = t.Stat(s.Path)
	}
	return s, err
}

func glob(t Tree, pattern string) ([]string, error) {
	if !hasWildcard(pattern) {
		return []string{pattern}, nil
	}
	dirs, err := glob(t, path.Dir(pattern))
	if err != nil {
		return nil, err
	}
	var matches []string
	for _, dir := range dirs {
		source, err := find(t, dir)
		if missing(err) || err == nil && source.Typeflag != tar.TypeDir {
			continue
		} else if err != nil {
			return nil, err
		}
		names, err := t.List(source.Path)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if ok, err := path.Match(path.Base(pattern), name); err != nil {
				return nil, err
			} else if ok {
				matches = append(matches, path.Join(dir, name))
			}
		}
		// Links that lead back up multiply the matches at each step of a pattern.
		if len(matches) > maxMatches {
			return nil, fmt.Errorf("the pattern matches over %d files: %w", maxMatches, syscall.E2BIG)
		}
	}
	return matches, nil
}

const maxMatches = 100_000

// Packer writes sources to an archive.
type Packer struct {
	tree    Tree
	archive *tar.Writer
	exclude *patternmatcher.PatternMatcher
	linked  map[[2]uint64]string // the first name of each file that has several
	buf     []byte
}

// NewPacker leaves out what exclude matches, in the manner of a .dockerignore in
// each source.
func NewPacker(archive *tar.Writer, t Tree, exclude []string) (*Packer, error) {
	matcher, err := patternmatcher.New(exclude)
	return &Packer{tree: t, archive: archive, exclude: matcher, buf: make([]byte, 128<<10)}, err
}

// Pack writes one source.
func (p *Packer) Pack(s Source) error {
	p.linked = map[[2]uint64]string{} // a later source may replace an earlier one's files
	if s.Typeflag == tar.TypeDir {
		return p.pack(s.Path, Within, s.Entry)
	}
	return p.pack(s.Path, s.Name, s.Entry)
}

func (p *Packer) pack(file, name string, e Entry) error {
	excluded := false
	if name != Within {
		var err error
		if excluded, err = p.exclude.MatchesOrParentMatches(path.Clean(name)); err != nil {
			return err
		}
	}
	if !excluded {
		if err := p.write(file, name, e); err != nil {
			return err
		}
	}
	if e.Typeflag != tar.TypeDir || excluded && !p.mayIncludeBelow(path.Clean(name)) {
		return nil
	}
	children, err := p.tree.List(file)
	if err != nil {
		return err
	}
	for _, child := range children {
		below := path.Join(file, child)
		e, err := p.tree.Stat(below)
		if missing(err) {
			continue // one that the tree hides
		} else if err == nil {
			err = p.pack(below, Within+path.Join(name, child), e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// mayIncludeBelow reports whether a "!" pattern can match in an excluded directory.
func (p *Packer) mayIncludeBelow(dir string) bool {
	steps := strings.Split(dir, "/")
	return slices.ContainsFunc(p.exclude.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		for i, part := range strings.Split(filepath.ToSlash(pattern.String()), "/") {
			if i == len(steps) || strings.Contains(part, "**") {
				return pattern.Exclusion()
			}
			if ok, _ := path.Match(part, steps[i]); !ok { // the matcher has checked its form
				break
			}
		}
		return false
	})
}

func (p *Packer) write(file, name string, e Entry) error {
	h := e.Header
	h.Name, h.Format = name, tar.FormatPAX // the others round times to seconds
	if first, ok := p.linked[e.ID]; ok {
		h.Typeflag, h.Linkname, h.Size = tar.TypeLink, first, 0
	} else if e.ID != [2]uint64{} {
		p.linked[e.ID] = name
	}
	if err := p.archive.WriteHeader(&h); err != nil || h.Typeflag != tar.TypeReg || h.Size == 0 {
		return err
	}
	contents, err := p.tree.Open(file)
	if err != nil {
		return err
	}
	defer contents.Close()
	n, err := io.CopyBuffer(p.archive, io.LimitReader(contents, h.Size), p.buf)
	if err == nil && n < h.Size {
		return fmt.Errorf("%s shrank while it was read", file)
	}
	return err
}
