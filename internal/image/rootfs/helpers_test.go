package rootfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
)

type layer = []imagetest.Entry

var (
	file    = imagetest.File
	folder  = imagetest.Dir
	symlink = imagetest.Symlink
	link    = imagetest.Link
)

func roomy() Limits {
	return Limits{Bytes: 64 << 20, Entries: 5000, Room: func() int64 { return 1 << 40 }}
}

// host is a directory that the code under test sees as the whole host, so that a
// flaw reaches no further. It has /outside/secret, and the tree at /tree.
type host string

func newHost(t testing.TB) host {
	t.Helper()
	h := host(t.TempDir())
	must(t, os.Mkdir(string(h)+"/outside", 0o755))
	must(t, os.WriteFile(string(h)+"/outside/secret", []byte("kept"), 0o600))
	return h
}

func (h host) tree(name string) string { return filepath.Join(string(h), "tree", name) }

// do makes the tree, and fails the test if anything beside it changes.
func (h host) do(t testing.TB, limits Limits, fill func(*Tree) error) error {
	t.Helper()
	before := h.outside(t)
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good: the thread ends with the goroutine
		result <- func() error {
			if err := unix.Unshare(unix.CLONE_FS); err != nil {
				return err
			}
			if err := errors.Join(unix.Chroot(string(h)), unix.Chdir("/")); err != nil {
				return fmt.Errorf("this test needs root: %w", err)
			}
			tree, err := Create("/tree", limits)
			if err != nil {
				return err
			}
			defer tree.Close()
			return fill(tree)
		}()
	}()
	err := <-result
	if after := h.outside(t); after != before {
		t.Fatalf("the host changed from\n%sto\n%s", before, after)
	}
	return err
}

func (h host) outside(t testing.TB) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.WalkDir(string(h), func(path string, _ fs.DirEntry, err error) error {
		if path == h.tree("") {
			return fs.SkipDir
		} else if err != nil || path == string(h) {
			return err
		}
		st := stat(t, path)
		fmt.Fprintln(&all, path, st.Ino, st.Mode, st.Uid, st.Nlink, st.Size, st.Mtim, st.Ctim)
		return nil
	}))
	return all.String()
}

func (h host) apply(t testing.TB, limits Limits, tars ...[]byte) error {
	t.Helper()
	return h.do(t, limits, func(tree *Tree) error {
		for _, data := range tars {
			if err := tree.AddLayer(context.Background(), bytes.NewReader(data)); err != nil {
				return err
			}
		}
		return nil
	})
}

func tars(t testing.TB, layers ...layer) (all [][]byte) {
	t.Helper()
	for _, l := range layers {
		all = append(all, imagetest.Tar(t, l...))
	}
	return all
}

// unpack returns the tree of layers that must be accepted.
func unpack(t *testing.T, layers ...layer) host {
	t.Helper()
	h := newHost(t)
	must(t, h.apply(t, roomy(), tars(t, layers...)...))
	return h
}

// list writes a tree on one line: dir/, file=content, link>target and fifo|.
func list(t testing.TB, root string) string {
	t.Helper()
	var all []string
	must(t, filepath.WalkDir(root, func(path string, e fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		var data []byte
		switch name := path[len(root)+1:]; e.Type() {
		case fs.ModeDir:
			all = append(all, name+"/")
		case fs.ModeSymlink:
			path, err = os.Readlink(path)
			all = append(all, name+">"+path)
		case fs.ModeNamedPipe:
			all = append(all, name+"|")
		case 0:
			data, err = os.ReadFile(path)
			all = append(all, name+"="+string(data))
		default:
			err = fmt.Errorf("%s is of the type %v", name, e.Type())
		}
		return err
	}))
	return strings.Join(all, " ")
}

func stat(t testing.TB, path string) (st unix.Stat_t) {
	t.Helper()
	must(t, unix.Lstat(path, &st))
	return st
}

func attributes(t testing.TB, path string) []string {
	t.Helper()
	names := make([]byte, 64<<10)
	n, err := unix.Llistxattr(path, names)
	must(t, err)
	all := slices.DeleteFunc(strings.Split(string(names[:n]), "\x00"), func(name string) bool { return name == "" || name == "security.selinux" })
	slices.Sort(all)
	return all
}

func wantFault(t *testing.T, err error, kind fault.Kind, words string) {
	t.Helper()
	if err == nil || fault.KindOf(err) != kind || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v (%s), want a fault of the kind %s that says %q", err, fault.KindOf(err), kind, words)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
