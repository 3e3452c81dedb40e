//go:build slow

package e2e

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

// smallHost returns a directory on a filesystem of its own, and a file there
// whose removal frees 2 GiB.
func smallHost(t *testing.T) (dir, ballast string) {
	t.Helper()
	work := string(roosttest.DataDir(t))
	image, mount := filepath.Join(work, "host.img"), filepath.Join(work, "host")
	ballast = filepath.Join(mount, "ballast")
	mountNew(t, image, mount, "7400M", "mkfs.ext4", "-q", "-m", "0", "-T", "largefile4")
	runOnHost(t, "fallocate", "--length", "2G", ballast)
	return filepath.Join(mount, "data"), ballast
}

// awaitStarved waits until a writer is paused for good. Unwritten data counts as used, so it
// may pause early and go on once that is written. It stays paused when the pool itself is short.
func (b box) awaitStarved() {
	b.t.Helper()
	await(b.t, "the writer to be paused for good", func() bool {
		var pool syscall.Statfs_t
		must(b.t, syscall.Statfs(b.Data.Pool(), &pool))
		marks, _ := filepath.Glob(filepath.Join(b.Data.Run(), "machines", "*", "starved"))
		return int64(pool.Bavail)*pool.Bsize < 3<<29 && len(marks) > 0 && b.info().State == client.Paused
	})
}

// The two boundaries take turns, since each counts the whole host's unwritten data.
func TestSlowAFullHostPausesTheWriterAndLosesNothing(t *testing.T) {
	for _, isolation := range []string{"gvisor", "vm"} {
		t.Run(isolation, func(t *testing.T) {
			dir, ballast := smallHost(t)
			s := newSite(t, roosttest.Options{Isolation: isolation, Data: dir})
			reader, writer := s.create("reader"), s.create("writer")
			const mebibytes = 4200 // more than the pool holds until it grows
			id := writer.detach(fmt.Sprintf("dd if=/dev/zero of=big bs=4M count=%d oflag=direct conv=fsync status=none", mebibytes/4))
			writer.awaitStarved()
			if !writer.hasEvent("out_of_space") {
				t.Error("no event tells why the writer is paused")
			}

			_, createErr := s.Client.CreateMachine(s.ctx(), "more", client.MachineOptions{})
			_, checkpointErr := reader.CreateCheckpoint(s.ctx(), client.CheckpointOptions{})
			for _, err := range []error{createErr, checkpointErr, writer.shell("true").Run()} {
				if !errors.Is(err, client.ErrNoSpace) || !strings.Contains(err.Error(), "free space on the host") {
					t.Errorf("with the host full: %v", err)
				}
			}

			s.Restart() // the next server still knows why the writer is paused
			must(t, os.Remove(ballast))
			writer.awaitState(client.Running)
			if out, err := writer.Attach(writer.ctx(), id).CombinedOutput(); err != nil {
				t.Fatalf("the writer failed: %v, %s", err, out)
			}
			writer.want("stat -c %s big", fmt.Sprint(mebibytes<<20))
			reader.want("echo fine", "fine")
		})
	}
}

func TestSlowCheckpointsMadeAtSleepGiveWayOnAFullHost(t *testing.T) {
	dir, _ := smallHost(t)
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	b := s.create("web")
	named := b.checkpoint(client.CheckpointOptions{})
	const fill = "dd if=/dev/zero of=big bs=4M count=320 oflag=direct conv=fsync status=none"
	b.sh(fill)
	b.pause()
	b.wantCheckpoints(named, "auto-1")
	b.sh("rm big; sync; " + fill)
	await(t, "the checkpoint to go", func() bool { return b.hasEvent("out_of_space") })
	b.wantCheckpoints(named)
	await(t, "its room to come back", func() bool {
		_, err := b.CreateCheckpoint(b.ctx(), client.CheckpointOptions{})
		return err == nil
	})
}

// fillUp takes every free block of the filesystem that has the file.
func fillUp(t *testing.T, file string) {
	t.Helper()
	f, err := os.OpenFile(file, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	end, err := f.Seek(0, io.SeekEnd)
	must(t, err)
	for step := int64(1 << 30); step >= 4096; {
		if err := syscall.Fallocate(int(f.Fd()), 0, end, step); errors.Is(err, syscall.ENOSPC) {
			step /= 2
		} else {
			must(t, err)
			end += step
		}
	}
}

// Something else fills the host, so that the database cannot grow. The pool has room.
func TestSlowAFullFilesystemUnderThePoolLosesNothing(t *testing.T) {
	dir, ballast := smallHost(t)
	s := newSite(t, roosttest.Options{Isolation: "gvisor", Data: dir})
	b, asleep := s.create("m"), s.create("asleep")
	saved := b.checkpoint(client.CheckpointOptions{})
	b.startWitness("alive")
	asleep.startWitness("asleep")
	asleep.hibernate()
	writer := b.record(ledger{writer: 1})

	fillUp(t, ballast)
	// The database has some room in its own files. No change is smaller than this one.
	await(t, "the database to be full", func() bool {
		for range 100 {
			if _, err := asleep.SetLabels(t.Context(), []string{fmt.Sprint(time.Now().UnixNano())}); err != nil {
				return true
			}
		}
		return false
	})
	_, createErr := s.Client.CreateMachine(s.ctx(), "more", client.MachineOptions{})
	_, checkpointErr := b.CreateCheckpoint(b.ctx(), client.CheckpointOptions{Memory: true})
	_, forkErr := b.Fork(b.ctx(), client.ForkOptions{Names: []string{"copy"}})
	_, restoreErr := b.Restore(b.ctx(), saved)
	_, wakeErr := asleep.Wake(b.ctx())
	_, hibernateErr := b.Hibernate(b.ctx())
	for what, err := range map[string]error{
		"create": createErr, "checkpoint": checkpointErr, "fork": forkErr, "restore": restoreErr,
		"wake": wakeErr, "hibernate": hibernateErr, "destroy": asleep.Destroy(b.ctx()),
	} {
		if !errors.Is(err, client.ErrNoSpace) || !strings.Contains(err.Error(), "free space on the host") {
			t.Fatalf("%s, with the host full: %v", what, err)
		}
	}
	b.sh("true") // the hibernation may have left it paused
	since := writer.ledger().acked
	await(t, "more records", func() bool { return writer.ledger().acked > since+10 })

	s.Kill()
	written := writer.finish()
	_ = s.Server.Server.Restart() // a start may fail now, but must harm nothing
	must(t, os.Remove(ballast))
	s.Restart()
	s.wantNoLeaks()
	b.audit(written)
	b.wantCheckpoints(saved)
	b.want(askWitness, "alive 1")
	asleep.want(askWitness, "asleep 1")
}
