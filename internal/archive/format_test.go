package archive_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/archive"
)

// format1Disk writes the disk that testdata/format1 holds: an increment with a hole, a second
// region and a last block that is not whole.
func format1Disk(t *testing.T, path string) {
	f := create(t, path)
	defer f.Close()
	write(t, f, 0, bytes.Repeat([]byte("roost"), mib/4))
	write(t, f, 3*region+5, []byte("the end"))
	write(t, f, 2*block, []byte("edited"))
	write(t, f, 5*block, make([]byte, block))
}

func TestFormat1Opens(t *testing.T) {
	t.Parallel()
	s, stored := newSite(t), os.DirFS("testdata/format1/bucket")
	must(t, fs.WalkDir(stored, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(stored, name)
		if err != nil {
			return err
		}
		return s.bucket.Put(s.ctx, name, content)
	}))
	key, err := archive.ReadKey("testdata/format1/key.txt")
	must(t, err)
	s.Archive = archive.Open(s.bucket, key, s.db)
	root, err := s.GetNamed(s.ctx, "roots/1")
	must(t, err)
	if c := s.collect(t, archive.Ref(root)); c.Deleted != 0 {
		t.Errorf("collected %+v", c)
	}
	got, want := filepath.Join(t.TempDir(), "dir"), filepath.Join(t.TempDir(), "disk")
	_, err = s.GetDir(s.ctx, archive.Ref(root), got, archive.Base{})
	must(t, err)
	format1Disk(t, want)
	wantSame(t, filepath.Join(got, "disk"), want)
	wantSame(t, filepath.Join(got, "empty"), fileOf(t))
}
