//go:build unix

package tartree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/tartree"
)

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// describe maps each name in a tree to all that a copy should keep of it.
func describe(t testing.TB, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	check(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name := path[len(dir):]
		if info.Mode().Type() == fs.ModeSymlink {
			tree[name], err = os.Readlink(path)
			return err
		}
		data, _ := os.ReadFile(path) // nothing for a directory
		tree[name] = fmt.Sprint(info.Mode(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Nlink, string(data))
		return nil
	}))
	return tree
}

func sample(t testing.TB) (dir string, packed []byte) {
	dir = t.TempDir()
	check(t,
		os.MkdirAll(dir+"/a/empty", 0o750),
		os.WriteFile(dir+"/a/run", []byte("#!/bin/sh"), 0o755),
		os.WriteFile(dir+"/zero \xff", nil, 0o400),
		os.Link(dir+"/a/run", dir+"/same"),
		os.Symlink("/nowhere", dir+"/absolute"),
		os.Symlink("a/run", dir+"/relative"),
		os.Chtimes(dir+"/a", time.Time{}, time.Unix(1e9, 5)),
		os.Chmod(dir+"/a", 0o555),
	)
	var b bytes.Buffer
	check(t, tartree.Pack(&b, dir))
	return dir, b.Bytes()
}

func archive(t testing.TB, headers ...tar.Header) []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for _, h := range headers {
		check(t, w.WriteHeader(&h))
	}
	check(t, w.Close())
	return b.Bytes()
}

func TestRoundTrip(t *testing.T) {
	source, packed := sample(t)
	target := t.TempDir() + "/new/tree"
	check(t, tartree.Unpack(bytes.NewReader(packed), target))
	if got, want := describe(t, target), describe(t, source); !maps.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	check(t, tartree.Unpack(bytes.NewReader(packed), target))
	if got, want := describe(t, target), describe(t, source); len(got) != len(want) || got["/same"] != want["/same"] {
		t.Errorf("unpacked over itself: got %q\nwant %q", got, want)
	}
}

func TestTruncatedArchiveFailsAndKeepsWholeFiles(t *testing.T) {
	_, packed := sample(t)
	for _, n := range []int{0, 100, len(packed) - 1024, len(packed) - 512, bytes.Index(packed, []byte("/bin/sh"))} {
		dir := t.TempDir()
		check(t, os.Mkdir(dir+"/a", 0o755), os.WriteFile(dir+"/a/run", []byte("old"), 0o644))
		if err := tartree.Unpack(bytes.NewReader(packed[:n]), dir); !errors.Is(err, tartree.ErrInvalid) {
			t.Errorf("cut at %d: got %v", n, err)
		}
		data, _ := os.ReadFile(dir + "/a/run")
		left, _ := filepath.Glob(dir + "/a/.*")
		if string(data) != "old" && string(data) != "#!/bin/sh" || len(left) > 0 {
			t.Errorf("cut at %d: the file holds %q, beside %q", n, data, left)
		}
	}
}

func TestPrivilegesAreDropped(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Chmod(dir, 0o700), tartree.Unpack(bytes.NewReader(archive(t,
		tar.Header{Name: "./", Typeflag: tar.TypeDir, Mode: 0o777},
		tar.Header{Name: "suid", Mode: 0o6755},
		tar.Header{Name: "device", Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3},
	)), dir))
	for name, want := range map[string]fs.FileMode{".": fs.ModeDir | 0o700, "suid": 0o755} {
		info, err := os.Stat(filepath.Join(dir, name))
		if check(t, err); info.Mode() != want {
			t.Errorf("%s has mode %v, want %v", name, info.Mode(), want)
		}
	}
	if _, err := os.Lstat(dir + "/device"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the device: %v", err)
	}
}

func FuzzUnpackStaysInside(f *testing.F) {
	symlink := func(name, to string) tar.Header {
		return tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: to}
	}
	_, packed := sample(f)
	f.Add(packed)
	f.Add(archive(f, tar.Header{Name: "../outside/file"}))
	f.Add(archive(f, symlink("up", "../outside"), tar.Header{Name: "up/new"}))
	f.Add(archive(f, symlink("link", "../outside/file"), tar.Header{Name: "link", Mode: 0o777}))
	f.Add(archive(f, symlink("up", "../outside"), tar.Header{Name: "up", Typeflag: tar.TypeDir, Mode: 0o777}))
	f.Add(archive(f, tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../outside/file"}))
	f.Add(archive(f, symlink("link", "../outside/file"), tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "link"}))
	f.Add(archive(f, symlink(".", "../outside"), tar.Header{Name: "file"}))
	f.Fuzz(func(t *testing.T, input []byte) {
		dir := t.TempDir()
		check(t, os.Mkdir(dir+"/outside", 0o700), os.WriteFile(dir+"/outside/file", []byte("kept"), 0o600))
		before := describe(t, dir+"/outside")
		err := tartree.Unpack(bytes.NewReader(input), dir+"/inside")
		beside, _ := os.ReadDir(dir)
		if after := describe(t, dir+"/outside"); !maps.Equal(before, after) || len(beside) != 2 {
			t.Fatalf("Unpack = %v, and left %q and %v", err, after, beside)
		}
	})
}
