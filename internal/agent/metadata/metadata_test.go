package metadata

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// disk is a store, and the tree that it is for.
type disk struct {
	*Store
	t    *testing.T
	root string
}

func open(t *testing.T, root string) disk {
	d := disk{NewStore(Config{Root: root}), t, root}
	t.Cleanup(d.Close)
	return d
}

func (d disk) check(errs ...error) {
	d.t.Helper()
	if err := errors.Join(errs...); err != nil {
		d.t.Fatal(err)
	}
}

func (d disk) at(name string) string { return filepath.Join(d.root, name) }

// put writes a file whose metadata has its name. before comes between its record and its stamp.
func (d disk) put(name string, before ...func()) {
	d.t.Helper()
	d.check(os.WriteFile(d.at(name), []byte("data"), 0o600), d.Add(map[string]string{"name": name}, 4, func(s Stamp) error {
		for _, f := range before {
			f()
		}
		return s.Apply(d.at(name))
	}))
}

func (d disk) want(name, value string) {
	d.t.Helper()
	info, err := os.Stat(d.at(name))
	d.check(err)
	if got := d.Of(info)["name"]; got != value {
		d.t.Errorf("%s has the metadata of %q, want %q", name, got, value)
	}
}

func (d disk) wantRecords(n int) {
	d.t.Helper()
	if records, err := os.ReadDir(d.dir); err != nil || len(records) != n || len(d.ids) != n {
		d.t.Errorf("%d records on the disk and %d in memory, want %d: %v", len(records), len(d.ids), n, err)
	}
}

func (d disk) sweep() {
	d.mu.Lock()
	d.startSweepLocked()
	d.mu.Unlock()
	d.sweeper.Wait()
}

func TestMetadataBelongsToTheFileAndNotItsName(t *testing.T) {
	d := open(t, t.TempDir())
	d.put("a")
	d.check(os.Rename(d.at("a"), d.at("moved")), os.WriteFile(d.at("a"), []byte("data"), 0o600), os.WriteFile(d.at("moved"), []byte("edited"), 0o600))
	d.put("read")
	d.check(os.Chtimes(d.at("read"), time.Now(), time.Time{}))
	read, err := os.Stat(d.at("read"))
	d.check(err, os.WriteFile(d.at("twin"), []byte("longer"), 0o600), os.Chtimes(d.at("twin"), time.Now(), read.ModTime()))
	for _, d := range []disk{d, open(t, d.root)} {
		d.want("moved", "a")
		d.want("a", "")
		d.want("read", "read")
		d.want("twin", "")
	}
}

func TestAFailedWriteLeavesNoRecord(t *testing.T) {
	d := open(t, t.TempDir())
	fail := func(Stamp) error { return os.ErrPermission }
	if err := d.Add(map[string]string{"a": "b"}, 0, fail); !errors.Is(err, os.ErrPermission) {
		t.Errorf("got %v", err)
	}
	if err := d.Add(map[string]string{"a": strings.Repeat("b", maxRecordBytes)}, 0, fail); err == nil || !strings.Contains(err.Error(), "too long") {
		t.Errorf("got %v", err)
	}
	d.wantRecords(0)
}

func TestADamagedRecordIsAnEmptyOne(t *testing.T) {
	d := open(t, t.TempDir())
	d.put("a")
	for i := range d.ids {
		d.check(os.Truncate(d.path(i), 20))
		d.want("a", "")
		d.check(os.Remove(d.path(i)), syscall.Mkfifo(d.path(i), 0o600))
		d.want("a", "")
	}
}

func TestRecordsGoWithTheirFiles(t *testing.T) {
	d := open(t, t.TempDir())
	d.put("gone")
	d.put("kept")
	d.check(os.Remove(d.at("gone")), os.MkdirAll(d.at("far/away"), 0o700), os.Rename(d.at("kept"), d.at("far/away/kept")))
	d.sweepAt = 2
	d.put("first", d.sweeper.Wait)
	d.wantRecords(2)
	d.put("unstamped", d.sweep)
	d.want("far/away/kept", "kept")
	d.want("unstamped", "unstamped")
	d.check(os.Remove(d.at("unstamped")))
	d.sweep()
	d.wantRecords(2)
}

func TestASweepThatCannotSeeDeletesNothing(t *testing.T) {
	d := open(t, t.TempDir())
	d.put("a")
	var limit syscall.Rlimit
	d.check(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	d.check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Max: limit.Max}))
	d.sweep()
	d.check(syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit))
	d.want("a", "a")
}
