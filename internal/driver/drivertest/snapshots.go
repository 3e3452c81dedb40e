package drivertest

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

// snapshotLeavesTheSourceRunning keeps bytes moving over the link, since a
// runtime may take them in while its guest is paused.
func snapshotLeavesTheSourceRunning(t *testing.T, h *Host) {
	m := h.Running(t)
	ctx := bounded(t)
	session, err := m.Guest.Start(ctx, wire.Command{Args: []string{"cat"}, Stdin: true}, wire.Attach{})
	check(t, err)
	defer session.Close()
	var sent, echoed bytes.Buffer
	var enough atomic.Bool
	var traffic errgroup.Group
	traffic.Go(func() error {
		for !enough.Load() {
			if _, err := io.CopyN(io.MultiWriter(session, &sent), rand.Reader, 256); err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
		}
		return session.CloseStdin()
	})
	traffic.Go(func() error {
		_, err := collect(ctx, session, &echoed)
		return err
	})
	var snapshots []Snapshot
	for range 2 {
		m.Want("echo running", "running")
		m.Pause()
		snapshots = append(snapshots, m.snapshotPaused())
		m.wantSilent()
		m.Resume()
	}
	enough.Store(true)
	check(t, traffic.Wait())
	if sent.Len() == 0 || !bytes.Equal(sent.Bytes(), echoed.Bytes()) {
		t.Errorf("sent %d bytes through cat, and got %d others back", sent.Len(), echoed.Len())
	}
	for _, s := range snapshots {
		h.Copy(t, s).Want("echo copy", "copy")
	}
}

func copiesThreeGenerationsDeep(t *testing.T, h *Host) {
	parent := h.Running(t)
	holder := startHolder(parent)
	var history string
	for generation := range 3 {
		word := fmt.Sprint("generation", generation)
		history += word + ","
		inherited := holder.ask(parent, word)
		if want := "kept=" + history + " deleted=" + history + " "; !strings.HasPrefix(inherited, want) {
			t.Fatalf("the guest's process holds %q, want %q first", inherited, want)
		}
		child := h.Copy(t, parent.Snapshot())
		if diverged := holder.ask(parent, "parent"); diverged == inherited {
			t.Fatal("the parent did not change")
		}
		holder.want(child, inherited)
		parent.Kill()
		parent = child
	}
	parent.Want("cat kept; test ! -e deleted", history)
}

func copiesLeaveTheSnapshotAlone(t *testing.T, h *Host) {
	before := checksums(t, h.booted.Dir)
	first, second := h.Running(t), h.Running(t)
	first.Run("echo first | tee note >/dev/shm/note")
	second.Run("test ! -e note -a ! -e /dev/shm/note && echo second | tee note >/dev/shm/note")
	first.Snapshot()
	first.Want("cat note /dev/shm/note", "first\nfirst")
	first.Kill()
	second.Want("cat note /dev/shm/note", "second\nsecond")
	second.Kill()
	if after := checksums(t, h.booted.Dir); !maps.Equal(before, after) {
		t.Errorf("the snapshot's files went from %v to %v", before, after)
	}
}

func checksums(t *testing.T, dir string) map[string]uint32 {
	t.Helper()
	sums := make(map[string]uint32)
	for _, name := range fileNames(t, dir) {
		file, err := os.Open(filepath.Join(dir, name))
		check(t, err)
		sum := crc32.NewIEEE()
		_, err = io.Copy(sum, file)
		check(t, errors.Join(err, file.Close()))
		sums[name] = sum.Sum32()
	}
	return sums
}

func fileNames(t *testing.T, dir string) []string {
	t.Helper()
	names, err := fs.Glob(os.DirFS(dir), "*")
	if err != nil || len(names) == 0 {
		t.Fatalf("no files in %s: %v", dir, err)
	}
	return names
}

func snapshotDeletedAfterStart(t *testing.T, h *Host) {
	m := h.Running(t)
	holder := startHolder(m)
	want := holder.ask(m, "before")
	// Twice, since the second snapshot is of memory that came from a deleted one.
	for range 2 {
		m.Pause()
		s := m.snapshotPaused()
		m.Kill()
		check(t, m.TryStart(bounded(t), s.Dir))
		check(t, os.RemoveAll(s.Dir))
		m.connect()
		m.prepare()
	}
	holder.want(m, want)
}

func badSnapshotLeavesNoProcess(t *testing.T, h *Host) {
	halve := func(path string) error {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		return os.Truncate(path, info.Size()/2)
	}
	for _, name := range fileNames(t, h.booted.Dir) {
		for how, damage := range map[string]func(string) error{"missing": os.Remove, "cut": halve} {
			t.Run(name+" "+how, func(t *testing.T) {
				s := h.CopyFiles(t, h.booted)
				check(t, damage(filepath.Join(s.Dir, name)))
				t.Log(h.Clone(t, s).WantStartToFail(s.Dir))
			})
		}
	}
}

func failedSnapshotLeavesItResumable(t *testing.T, h *Host) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for name, try := range map[string]func(*testing.T, *Machine) error{
		"no directory": func(t *testing.T, m *Machine) error {
			return m.Instance.Snapshot(bounded(t), filepath.Join(t.TempDir(), "missing"))
		},
		"no room": func(t *testing.T, m *Machine) error {
			return m.Instance.Snapshot(bounded(t), SmallDir(t, 16<<10))
		},
		"cancelled": func(t *testing.T, m *Machine) error {
			return m.Instance.Snapshot(cancelled, h.newSnapshotDir(t))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := h.Running(t)
			m.Run("echo held >/dev/shm/note")
			m.Pause()
			if err := try(t, m); err == nil {
				t.Fatal("the snapshot succeeded")
			}
			m.Resume()
			m.Want("cat /dev/shm/note", "held")
			h.Copy(t, m.Snapshot()).Want("cat /dev/shm/note", "held")
		})
	}
}

// SmallDir returns a directory on a filesystem of its own, of the given size.
func SmallDir(t *testing.T, size int64) string {
	t.Helper()
	dir := t.TempDir()
	check(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprint("size=", size)))
	t.Cleanup(func() { report(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}
