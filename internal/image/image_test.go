package image

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestDevHasAllOfBase(t *testing.T) {
	base, _ := Find(Base)
	dev, _ := Find(Dev)
	if !strings.HasPrefix(dev.packages(), base.packages()+",") || dev.Recipe() == base.Recipe() {
		t.Errorf("dev has %s and base %s", dev.packages(), base.packages())
	}
	if strings.ContainsAny(dev.packages(), "# \n") {
		t.Errorf("a comment is among the packages: %s", dev.packages())
	}
	t.Log(base.Recipe(), dev.Recipe())
}

func TestMountPointsReplaceLinksWithoutFollowingThem(t *testing.T) {
	tree, outside := t.TempDir(), t.TempDir()
	err := errors.Join(os.WriteFile(tree+"/proc", nil, 0o644), os.WriteFile(outside+"/agent", []byte("kept"), 0o644))
	for _, name := range []string{".roost", ".sprite", "run", "etc"} {
		err = errors.Join(err, os.Symlink(outside, filepath.Join(tree, name)))
	}
	if err = errors.Join(err, makeBootable(tree), makeBootable(tree)); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]fs.FileMode{
		"proc": fs.ModeDir | 0o755, "run": fs.ModeDir | 0o755, ".roost/link": fs.ModeDir | 0o755,
		"tmp": fs.ModeDir | fs.ModeSticky | 0o777, "etc": fs.ModeSymlink | 0o777,
	} {
		if info, err := os.Lstat(filepath.Join(tree, name)); err != nil || info.Mode() != want {
			t.Errorf("%s: got %v, %v; want %v", name, info, err, want)
		}
	}
	entries, _ := os.ReadDir(outside)
	if text, _ := os.ReadFile(outside + "/agent"); len(entries) != 1 || string(text) != "kept" {
		t.Errorf("outside the tree are %v, and the file holds %q", entries, text)
	}
}
