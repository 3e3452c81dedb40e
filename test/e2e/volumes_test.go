package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
)

// volumeBytes is small, so that a test can read all of a volume's file.
const volumeBytes = 256 << 20

func writes(volume, path string) client.Mount { return client.Mount{Volume: volume, Path: path} }

func reads(volume, path string) client.Mount {
	return client.Mount{Volume: volume, Path: path, ReadOnly: true}
}

func (s *site) newVolumes(names ...string) {
	s.t.Helper()
	for _, name := range names {
		_, err := s.Client.CreateVolume(s.ctx(), name, client.VolumeOptions{SizeBytes: volumeBytes})
		must(s.t, err)
	}
}

func (s *site) volume(name string) client.Volume {
	s.t.Helper()
	v, err := s.Client.Volume(s.ctx(), name)
	must(s.t, err)
	return v
}

func (s *site) wantVolumes(want ...string) {
	s.t.Helper()
	volumes, err := s.Client.Volumes(s.ctx())
	must(s.t, err)
	var names []string
	for _, v := range volumes {
		names = append(names, v.Name)
	}
	if !slices.Equal(names, want) {
		s.t.Fatalf("the volumes are %q, want %q", names, want)
	}
}

func (s *site) volumeFile(name string) string {
	return filepath.Join(s.Data.Pool(), "disks", s.volume(name).ID)
}

func (s *site) volumeSum(name string) string {
	s.t.Helper()
	file, err := os.Open(s.volumeFile(name))
	must(s.t, err)
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	must(s.t, err)
	return fmt.Sprintf("%x", sum.Sum(nil))
}

// needsReplay reads the flag in ext4's superblock.
func (s *site) needsReplay(name string) bool {
	s.t.Helper()
	file, err := os.Open(s.volumeFile(name))
	must(s.t, err)
	defer file.Close()
	var features [1]byte
	_, err = file.ReadAt(features[:], 1024+0x60)
	must(s.t, err)
	return features[0]&4 != 0
}

func (s *site) createMounting(name string, mounts ...client.Mount) box {
	s.t.Helper()
	return s.createWith(name, client.MachineOptions{Volumes: mounts})
}

func (s *site) tryMounting(name string, mounts ...client.Mount) error {
	_, err := s.Client.CreateMachine(s.ctx(), name, client.MachineOptions{CPUs: 1, MemoryBytes: 512 << 20, Volumes: mounts})
	return err
}

func (b box) attachVolume(mount client.Mount) {
	b.t.Helper()
	_, err := b.AttachVolume(b.ctx(), mount)
	must(b.t, err)
}

func (b box) detachVolume(volume string) {
	b.t.Helper()
	_, err := b.DetachVolume(b.ctx(), volume)
	must(b.t, err)
}

// startScribe starts a process that holds a file open, and adds a line to it each
// time that it is asked. It syncs nothing.
func (b box) startScribe(path string) {
	b.t.Helper()
	b.startResponder("exec 3>>"+path, `echo "$line" >&3; echo`)
}

func (b box) dictate(line string) {
	b.t.Helper()
	b.sh("test -p /dev/shm/ask && echo " + line + " >/dev/shm/ask && head -n 1 /dev/shm/answer")
}

func TestAVolumeOutlivesItsMachines(t *testing.T) { on(t, "gvisor", testAVolumeOutlivesItsMachines) }

func testAVolumeOutlivesItsMachines(t *testing.T, s *site) {
	s.newVolumes("data")
	first := s.createMounting("first", writes("data", "/home/sprite/work/data"))
	first.want("cd work; touch beside; ls -A data; stat -c %U data", "sprite")
	first.sh("head -c 64M /dev/urandom >work/data/big; sync work/data/big")
	full := s.volume("data").UsedBytes
	if full < 64<<20 || full > volumeBytes/2 {
		t.Errorf("a volume with 64 MiB in it takes %d bytes", full)
	}
	first.sh("rm work/data/big; sync")
	first.pause()
	await(t, "the deleted data to go back to the pool", func() bool { return s.volume("data").UsedBytes < full-32<<20 })

	// The lock holds in a hibernation, and for the next server.
	first.startScribe("work/data/log")
	first.dictate("one")
	first.hibernate()
	s.Restart()
	wantRefusal(t, s.tryMounting("second", reads("data", "/data")), client.ErrConflict, `"first" is its writer`)
	wantRefusal(t, s.Client.DeleteVolume(s.ctx(), "data"), client.ErrConflict, `in use by "first"`)
	first.dictate("two")
	s.Restart()
	first.dictate("three")
	must(t, first.Destroy(s.ctx()))
	if s.needsReplay("data") {
		t.Error("an orderly end left a journal to replay")
	}

	before := s.volumeSum("data")
	one, other := s.createMounting("one", reads("data", "/data")), s.createMounting("other", reads("data", "/mnt/x"))
	one.want("cat /data/log", "one\ntwo\nthree")
	other.want("sudo mount -o remount,rw /mnt/x; sudo touch /mnt/x/new; sync; ls /mnt/x", "log")
	other.hibernate()
	one.detachVolume("data")
	one.want("wc -l </data/log", "3")
	_, err := one.AttachVolume(s.ctx(), writes("data", "/data"))
	wantRefusal(t, err, client.ErrConflict, `"other" is a reader`)
	other.want("wc -l </mnt/x/log", "3")
	must(t, other.Destroy(s.ctx()))
	wantRefusal(t, s.Client.DeleteVolume(s.ctx(), "data"), client.ErrConflict, "roost restart one")
	one.stop()
	if s.volumeSum("data") != before {
		t.Error("readers changed the volume's file")
	}
	must(t, s.Client.DeleteVolume(s.ctx(), "data"))
	s.wantNoLeaks()
}

func TestVolumesInForksAndRestores(t *testing.T) { on(t, "gvisor", testVolumesInForksAndRestores) }

func testVolumesInForksAndRestores(t *testing.T, s *site) {
	s.newVolumes("data", "data-cold", "shared")
	b := s.create("m")
	b.startWitness("alive")
	without := b.checkpoint(client.CheckpointOptions{Memory: true})
	b.attachVolume(writes("data", "/data"))
	b.attachVolume(reads("shared", "/data/shared"))
	b.want("test -e /data || echo later", "later")
	b.restore(without)
	b.want("echo old >disk; "+askWitness, "gone")

	b.startScribe("/data/log")
	b.dictate("all")
	saved, err := b.CreateCheckpoint(s.ctx(), client.CheckpointOptions{Memory: true})
	if must(t, err); saved.Memory {
		t.Error("a checkpoint has memory with a volume mounted")
	}
	b.want("ls /.sprite/checkpoints/"+saved.ID+"/home/sprite", "disk")
	live := b.fork("live")
	live.dictate("live")
	b.dictate("source")
	_, err = b.Fork(s.ctx(), client.ForkOptions{Names: []string{"plain"}, DiskOnly: true})
	must(t, err)
	s.box("plain").want("cat /data/log", "all\nsource")
	s.box("plain").stop()
	live.want("cat /data/log", "all\nlive")
	must(t, live.Destroy(s.ctx()))
	b.hibernate()
	cold := b.fork("cold")
	cold.dictate("cold")
	cold.want("cat /data/log", "all\nsource\ncold")
	cold.stop()
	s.wantVolumes("data", "data-cold", "data-cold-2", "data-live", "data-plain", "shared")
	if v := s.volume("data-live"); v.ClonedFrom != "data" || len(v.Users) != 0 || v.VMOnly != s.vm {
		t.Errorf("the clone of a destroyed copy is %+v", v)
	}
	if users := s.volume("shared").Users; len(users) != 3 {
		t.Errorf("the read-only volume has the users %+v, want the source and two copies", users)
	}

	b.dictate("last")
	b.sh("echo new >disk")
	b.restore(saved.ID)
	b.want("cat disk /data/log", "old\nall\nsource\nlast")
	s.wantNoLeaks()
}

func TestATemplatesMemoryNeverMeetsAVolume(t *testing.T) {
	on(t, "gvisor", testATemplatesMemoryNeverMeetsAVolume)
}

func testATemplatesMemoryNeverMeetsAVolume(t *testing.T, s *site) {
	s.newVolumes("data")
	source := s.create("source")
	source.startWitness("alive")
	_, err := source.SaveImage(s.ctx(), "warm", client.SaveOptions{Memory: true})
	must(t, errors.Join(err, source.Destroy(s.ctx())))
	b := s.createWith("m", client.MachineOptions{Image: "warm", Volumes: []client.Mount{writes("data", "/data")}})
	b.want("touch /data/note; "+askWitness, "gone")
	if !b.hasEvent("memory_left_out") {
		t.Error("no event tells why the processes are gone")
	}
	_, err = b.SaveImage(s.ctx(), "warm", client.SaveOptions{Memory: true})
	wantRefusal(t, err, client.ErrConflict, "volumes mounted")
}

func TestAReaderGetsWhatACrashedWriterSynced(t *testing.T) {
	on(t, "gvisor", testAReaderGetsWhatACrashedWriterSynced)
}

func testAReaderGetsWhatACrashedWriterSynced(t *testing.T, s *site) {
	s.newVolumes("data")
	b := s.createMounting("m", writes("data", "/data"))
	b.sh("mkdir /data/dir; echo synced >/data/dir/note; sync /data/dir/note")
	// The host outlives a sandbox, and unmounts in good order. A power cut is the file
	// as it is now.
	file := s.volumeFile("data")
	cut := filepath.Join(s.Data.Pool(), "cut")
	if !s.vm {
		text, err := os.ReadFile(file)
		must(t, errors.Join(err, os.WriteFile(cut, text, 0o600)))
	}
	signalRuntime(t, b.hostProcesses(), syscall.SIGKILL)
	b.awaitState(client.Stopped)
	if !s.vm {
		must(t, os.Rename(cut, file))
	}
	if !s.needsReplay("data") {
		t.Fatal("the crash left no journal to replay")
	}

	b.attachVolume(reads("data", "/data"))
	var second error
	var racing sync.WaitGroup
	racing.Go(func() { second = s.tryMounting("second", reads("data", "/data")) })
	b.want("cat /data/dir/note", "synced")
	racing.Wait()
	must(t, second)
	s.box("second").want("cat /data/dir/note", "synced")
	s.wantNoLeaks()
}

func TestVolumesRefuseBadInput(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.newVolumes("a", "B_-9")
		for _, name := range []string{"", "a/b", "..", "é", strings.Repeat("x", 129)} {
			_, err := s.Client.CreateVolume(s.ctx(), name, client.VolumeOptions{})
			wantRefusal(t, err, client.ErrInvalid, "valid name")
		}
		for _, size := range []int64{-1, 1 << 20, 1 << 50} {
			_, err := s.Client.CreateVolume(s.ctx(), "sized", client.VolumeOptions{SizeBytes: size})
			wantRefusal(t, err, client.ErrInvalid, "must be between")
		}
		_, err := s.Client.CreateVolume(s.ctx(), "a", client.VolumeOptions{})
		wantRefusal(t, err, client.ErrConflict, "already exists")
		wantRefusal(t, s.Client.DeleteVolume(s.ctx(), "A"), client.ErrNotFound, "no volume")

		for _, path := range []string{"", "data", "/x/../y", "/x\n", "/" + strings.Repeat("x", 256), "/", "//proc/x", "/etc/", "/.roost/link", "/dev/shm"} {
			wantRefusal(t, s.tryMounting("m", writes("a", path)), client.ErrInvalid, "volume")
		}
		wantRefusal(t, s.tryMounting("m", writes("a", "/x"), writes("none", "/y")), client.ErrNotFound, `no volume "none"`)
		wantRefusal(t, s.tryMounting("m", writes("a", "/x"), reads("a", "/y")), client.ErrInvalid, "twice")
		wantRefusal(t, s.tryMounting("m", writes("a", "/x"), writes("B_-9", "/x/")), client.ErrConflict, "already")
		wantRefusal(t, s.tryMounting("m", writes("a", "/etc/passwd")), client.ErrConflict, "not a directory")
		wantRefusal(t, s.tryMounting("m", reads("a", "/x"), writes("B_-9", "/x/in")), client.ErrConflict, "read-only")

		// Of many who ask at once, one gets it.
		errs := make([]error, 4)
		var racing sync.WaitGroup
		for i := range errs {
			racing.Go(func() { errs[i] = s.tryMounting(fmt.Sprint("m", i), writes("a", "/x")) })
		}
		racing.Wait()
		winners := s.names()
		if len(winners) != 1 {
			t.Fatalf("the writers are %v: %v", winners, errs)
		}
		b := s.box(winners[0])
		_, err = b.DetachVolume(s.ctx(), "B_-9")
		wantRefusal(t, err, client.ErrNotFound, "has no volume")

		// A link leads where it does in the guest, though the host has that path too.
		both := t.TempDir()
		b.sh("sudo mkdir -p " + both + "; sudo ln -s " + both + " /link; sudo ln -s /proc /trap")
		b.attachVolume(writes("B_-9", "/trap"))
		_, err = b.Restart(s.ctx())
		wantRefusal(t, err, client.ErrConflict, "leads to /proc")
		b.attachVolume(writes("B_-9", "/link/in"))
		b.want("touch /link/in/file; grep -c ' "+both+"/in ' /proc/mounts", "1")
		if entries, err := os.ReadDir(both); err != nil || len(entries) > 0 {
			t.Errorf("the host's %s has %v: %v", both, entries, err)
		}

		// A user who may not become root cannot lead a volume onto root's files.
		b.attachVolume(writes("B_-9", "/home/sprite/data"))
		must(t, b.SetPrivileges(s.ctx(), client.Privileges{NoNewPrivileges: true}))
		b.sh("ln -s /usr/local/bin data")
		_, err = b.Restart(s.ctx())
		wantRefusal(t, err, client.ErrConflict, "/home/sprite/data is a link")
		b.detachVolume("B_-9")
		b.want("grep -c ' /x ' /proc/mounts", "1")
		s.wantVolumes("B_-9", "a")
		s.wantNoLeaks()
	})
}
