package disk_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestViewsOutliveTheirDisksNames(t *testing.T) {
	pool := roosttest.Pool(t)
	must(t, pool.NewDisk(t.Context(), "source", 100<<30))
	source := mount(t, pool, "source")
	must(t, put(source, "note", []byte("frozen")), source.Frozen(func() error { return pool.CloneDisk("source", "clean") }))
	must(t, put(source, "note", []byte("synced")), source.Sync(), pool.CloneDisk("source", "journalled"))

	base, dir := t.TempDir(), t.TempDir()
	views := disk.Views{Shared: dir + "/shared", Work: dir + "/work", Links: pool.Path(disk.Runtimes, "links")}
	t.Cleanup(func() { must(t, views.Unmount()) })
	must(t, views.Create())
	for id, want := range map[string]string{"clean": "frozen", "journalled": "synced"} {
		file := pool.Path(disk.Disks, id)
		must(t, views.Add(id, base, file))
		if !views.Shows(id, file) || views.Shows(id, pool.Path(disk.Disks, "source")) {
			t.Errorf("Shows is wrong about %s", id)
		}
		must(t, pool.Remove(disk.Disks, id))
		wantFile(t, filepath.Join(views.Path(id), "note"), []byte(want))
	}

	open, err := os.Open(views.Path("clean") + "/note")
	must(t, err)
	defer open.Close()
	for id, want := range map[string]bool{"clean": false, "journalled": true} {
		if gone, err := views.RemoveUnused(id); err != nil || gone != want {
			t.Errorf("RemoveUnused(%s) = %v, %v; want %v", id, gone, err, want)
		}
	}

	must(t, os.WriteFile(pool.Path(disk.Disks, "broken"), make([]byte, 1<<20), 0o600))
	if views.Add("broken", base, pool.Path(disk.Disks, "broken")) == nil {
		t.Error("a disk without a filesystem was mounted")
	}
	for _, left := range []string{views.Path("broken"), views.File("broken"), views.Path("journalled"), views.File("journalled")} {
		if _, err := os.Stat(left); err == nil {
			t.Errorf("%s is left", left)
		}
	}
}
