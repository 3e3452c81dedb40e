package volumes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// newTree returns a new volume, and its top, beside which is the file outside/own.
func newTree(t *testing.T) (*Tree, string) {
	t.Helper()
	base := t.TempDir()
	top := filepath.Join(base, "top")
	check(t, os.Mkdir(top, 0o755), os.Chmod(top, 0o755), os.Mkdir(base+"/outside", 0o755), os.WriteFile(base+"/outside/own", []byte("private"), 0o600))
	root, err := os.Open(top)
	check(t, err)
	t.Cleanup(func() { root.Close() })
	return &Tree{top: dir{root, true}, uploads: &uploads{}}, top
}

func forced(path string) wire.VolumeChange {
	return wire.VolumeChange{VolumePath: wire.VolumePath{Path: path}, Force: true}
}

func codeOf[T any](_ T, err error) string {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return e.Code
	}
	return fmt.Sprint(err)
}

func TestNoCallLeavesTheVolume(t *testing.T) {
	tree, top := newTree(t)
	outside := filepath.Join(top, "..", "outside")
	check(t, os.Mkdir(top+"/d", 0o755), os.Symlink("../../outside", top+"/d/up"), os.Symlink(outside, top+"/absolute"),
		os.Symlink("../outside/own", top+"/last"), os.Symlink("../outside/new", top+"/dangling"), unix.Mkfifo(top+"/pipe", 0o644),
		os.Symlink("..", top+"/d/top"))
	calls := map[string]func(path string) string{
		"read": func(p string) string {
			return codeOf(0, tree.Read(p, func(wire.VolumeEntry, io.Reader) error { return nil }))
		},
		"list":   func(p string) string { return codeOf(0, tree.List(p, 1, func(wire.VolumeEntry) error { return nil })) },
		"write":  func(p string) string { return codeOf(tree.Write(forced(p), strings.NewReader("changed"))) },
		"mkdir":  func(p string) string { return codeOf(tree.MakeDir(forced(p))) },
		"update": func(p string) string { return codeOf(tree.Update(forced(p))) },
		"stat":   func(p string) string { return codeOf(tree.Stat(p)) },
		"remove": func(p string) string { return codeOf(0, tree.Remove(p)) },
	}
	for path, want := range map[string]string{
		"/d/up/own": "EXDEV", "/d/up/a/b": "EXDEV", "/absolute/own": "EXDEV", "/last": "EXDEV", "/dangling": "EXDEV",
		"/../outside/own": "EINVAL", "d/../../outside": "EINVAL", "/" + uploadsDir + "/x": "EINVAL", "/pipe/x": "ENOTDIR",
		"/d/top/" + uploadsDir: "EINVAL", "/d/top/" + uploadsDir + "/x": "EINVAL",
	} {
		for name, call := range calls {
			if (name == "stat" || name == "remove") && (path == "/last" || path == "/dangling") {
				continue // these act on the link itself
			}
			if got := call(path); got != want {
				t.Errorf("%s %s: %s, want %s", name, path, got, want)
			}
		}
	}
	entries, err := os.ReadDir(outside)
	text, readErr := os.ReadFile(outside + "/own")
	if check(t, err, readErr); len(entries) != 1 || string(text) != "private" {
		t.Errorf("outside are %v, and the file holds %q", entries, text)
	}
}

func TestACutUploadLeavesTheOldFileAndNothingElse(t *testing.T) {
	tree, top := newTree(t)
	_, err := tree.Write(forced("file"), strings.NewReader("old"))
	check(t, err)
	if _, err := tree.Write(forced("file"), io.MultiReader(strings.NewReader("new"), iotest.ErrReader(io.ErrUnexpectedEOF))); err == nil {
		t.Fatal("the cut upload succeeded")
	}
	entries, err := os.ReadDir(top)
	text, readErr := os.ReadFile(top + "/file")
	if check(t, err, readErr); len(entries) != 1 || string(text) != "old" {
		t.Errorf("the volume has %v, and the file holds %q", entries, text)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAFileThatAppearsDuringAnUploadIsKeptWithoutForce(t *testing.T) {
	tree, top := newTree(t)
	rival := readerFunc(func([]byte) (int, error) {
		check(t, os.WriteFile(top+"/file", []byte("theirs"), 0o644))
		return 0, io.EOF
	})
	code := codeOf(tree.Write(wire.VolumeChange{VolumePath: wire.VolumePath{Path: "file"}}, rival))
	if text, _ := os.ReadFile(top + "/file"); code != "EEXIST" || string(text) != "theirs" {
		t.Errorf("the write gave %s, and the file holds %q", code, text)
	}
}

func TestNewFilesTakeAfterTheirDirectory(t *testing.T) {
	for name, c := range map[string]struct {
		top  attributes
		want string
	}{
		"a new volume": {attributes{mode: 0o755}, "/d 1000:1000 777, /d/file 1000:1000 666"},
		"a machine's":  {attributes{1001, 1002, 0o755}, "/d 1001:1002 755, /d/file 1001:1002 644"},
		"root's alone": {attributes{mode: 0o700}, "/d 0:0 700, /d/file 0:0 600"},
	} {
		tree, top := newTree(t)
		check(t, os.Chown(top, int(c.top.uid), int(c.top.gid)), unix.Chmod(top, c.top.mode))
		_, err := tree.Write(forced("/d/file"), strings.NewReader(""))
		var got []string
		check(t, err, tree.List("/", 2, func(e wire.VolumeEntry) error {
			got = append(got, fmt.Sprintf("%s %d:%d %o", e.Path, e.UID, e.GID, e.Mode))
			return nil
		}))
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: %q, want %s", name, got, c.want)
		}
	}
}
