package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOneNameBeforeAndAfterInit(t *testing.T) {
	target, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	linkErr := os.Symlink(target, link)
	before, beforeErr := At(link + "/new/data/")
	initErr := errors.Join(before.Init(), before.Init())
	after, afterErr := At(target + "/new/data")
	if err := errors.Join(linkErr, beforeErr, initErr, afterErr); err != nil {
		t.Fatal(err)
	}
	if before != after || !after.Exists() {
		t.Errorf("%s became %s, which exists: %v", before, after, after.Exists())
	}
	if other := after + "2"; other.Run() == after.Run() || other.Cgroup() == after.Cgroup() {
		t.Errorf("two directories share %s or %s", other.Run(), other.Cgroup())
	}
}

func TestInitRefusesWhatIsNotItsOwn(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"format", "9999\n", "use the newer roost"},
		{"format", "", "should hold a format version"},
		{"format", "0\n", "should hold a format version"},
		{"scratch", "notes", "not a roost data directory"},
		{"roost.db", "", "not a roost data directory"},
	} {
		d := Dir(t.TempDir())
		if err := os.WriteFile(d.join(c.file), []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := d.Init(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got error %v", c, err)
		}
		entries, _ := os.ReadDir(string(d))
		if text, _ := os.ReadFile(d.join(c.file)); len(entries) != 1 || string(text) != c.text {
			t.Errorf("%+v: the directory now has %v, and the file %q", c, entries, text)
		}
	}
}
