package cli

import (
	"archive/tar"
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/roostvm/roost/internal/catalog/dockerfile"
	"github.com/roostvm/roost/internal/tartree/subtree"
)

// buildContext is the directory whose files a build may copy. It is a subtree.Tree.
type buildContext struct {
	dir    string
	ignore []string
}

// openContext reads the first of FILE.dockerignore and DIR/.dockerignore that exists.
func openContext(dir, file string) (buildContext, error) {
	resolved, err := filepath.EvalSymlinks(dir)
	if info, _ := os.Stat(resolved); err != nil || info == nil || !info.IsDir() {
		return buildContext{}, fmt.Errorf("the context %s is not a directory; name the one that holds the files to COPY", dir)
	}
	c := buildContext{dir: resolved}
	for _, name := range []string{file + ".dockerignore", filepath.Join(dir, ".dockerignore")} {
		text, err := os.ReadFile(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return c, err
		}
		// A pattern that is misread would send the files that it was to keep back.
		if text, err = dockerfile.Decode(text); err == nil {
			c.ignore, err = ignorefile.ReadAll(bytes.NewReader(text))
		}
		if err != nil {
			return c, fmt.Errorf("%s: %w", name, err)
		}
		for _, pattern := range c.ignore {
			if _, err := patternmatcher.New([]string{pattern}); err != nil {
				return c, fmt.Errorf("%s: %q: %w", name, pattern, err)
			}
		}
		break
	}
	return c, nil
}

// pack writes the files that are not ignored as a tar archive.
func (c buildContext) pack(w io.Writer) error {
	buffered := bufio.NewWriterSize(w, 128<<10)
	archive := tar.NewWriter(buffered)
	sources, err := subtree.Match(c, []string{"/"})
	if err != nil {
		return err
	}
	packer, err := subtree.NewPacker(archive, c, c.ignore)
	if err != nil {
		return err
	}
	if err := packer.Pack(sources[0]); err != nil {
		return err
	}
	return errors.Join(archive.Close(), buffered.Flush())
}

func (c buildContext) path(name string) string { return filepath.Join(c.dir, filepath.FromSlash(name)) }

// Stat takes devices, sockets and FIFOs for missing.
func (c buildContext) Stat(name string) (subtree.Entry, error) {
	info, err := os.Lstat(c.path(name))
	if err != nil {
		return subtree.Entry{}, err
	}
	var target string
	switch info.Mode().Type() {
	case 0, fs.ModeDir:
	case fs.ModeSymlink:
		if target, err = os.Readlink(c.path(name)); err != nil {
			return subtree.Entry{}, err
		}
	default:
		return subtree.Entry{}, fs.ErrNotExist
	}
	h, err := tar.FileInfoHeader(info, filepath.ToSlash(target))
	if err != nil {
		return subtree.Entry{}, err
	}
	if runtime.GOOS == "windows" {
		h.Mode = 0o755 // as Docker does, since no file there says whether it is a program
	}
	return subtree.Entry{Header: tar.Header{Typeflag: h.Typeflag, Mode: h.Mode, Size: h.Size, ModTime: h.ModTime, Linkname: h.Linkname}}, nil
}

func (c buildContext) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(c.path(dir))
	names := make([]string, len(entries))
	for i, e := range entries {
		names[i] = e.Name()
	}
	return names, err
}

func (c buildContext) Open(name string) (io.ReadCloser, error) { return os.Open(c.path(name)) }
