package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFileAppearsOnlyOnCommit(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := Write(path, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		commit bool
		want   string
		mode   os.FileMode
	}{{false, "old", 0o644}, {true, "new", 0o666}} {
		f, err := Create(path, 0o666) // which the usual umask would narrow
		if err != nil {
			t.Fatal(err)
		}
		if _, err = f.WriteString("new"); err == nil && c.commit {
			err = f.Commit()
		}
		if f.Discard(); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		entries, _ := os.ReadDir(dir)
		if info, err := os.Stat(path); err != nil || info.Mode() != c.mode || string(text) != c.want || len(entries) != 1 {
			t.Errorf("%+v: got %q in %v, among %v, %v", c, text, info, entries, err)
		}
	}
}
