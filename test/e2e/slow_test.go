//go:build slow

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowRandomOperations(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) { runModel(t, s, *seed+1, 120) })
}

func TestSlowTheServerIsKilledMidway(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) { killMidway(t, s, 8) })
}

func peakMemory(t *testing.T, pid int) (bytes int64) {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(t, err)
	_, line, _ := strings.Cut(string(text), "VmHWM:")
	_, err = fmt.Sscan(line, &bytes)
	must(t, err)
	return bytes << 10
}

func TestSlowAGibibyteGoesInAndOut(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m") // with half as much memory as the file has bytes
		roundTrip(t, b, 2<<20)
		before := peakMemory(t, s.PID())
		roundTrip(t, b, 1<<30)
		if grown := peakMemory(t, s.PID()) - before; grown > 48<<20 {
			t.Errorf("the server's memory grew by %d MiB", grown>>20)
		}
	})
}

func TestSlowAptWorks(t *testing.T) {
	eachIsolation(t, func(t *testing.T, isolation string) {
		s := &site{t: t, Server: roosttest.Start(t, roosttest.Options{Isolation: isolation}), vm: isolation == "vm"}
		b := s.create("m")
		if out, err := b.Machine.Command(t.Context(), "sudo", "apt-get", "install", "--yes", "hello").CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		b.restart()
		b.want("hello", "Hello, world!")
	})
}

// cgroup v2 is what most hosts have, and what a VM's guest has whatever its host.
func TestSlowTheCgroupPackageWorksOnV2(t *testing.T) {
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "cgroup.test")
	build := exec.Command("go", "test", "-c", "-o", binary, "../../internal/cgroup")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	program, err := os.ReadFile(binary)
	must(t, err)
	b := newSite(t, roosttest.Options{Isolation: "vm"}).create("m")
	must(t, b.Files().WriteFile(b.ctx(), "cgroup.test", program, 0o755))
	if out := b.sh("sudo ./cgroup.test -test.v"); !strings.Contains(out, "cgroup v2") {
		t.Errorf("the tests did not run on v2:\n%s", out)
	}
}

// Twenty attempts of their own would take far longer than the test waits.
func TestSlowRequestsShareAFailedWake(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) {
		b := s.create("m")
		pids := b.hostProcesses()
		s.Kill()
		signalRuntime(t, pids, syscall.SIGSTOP)
		s.Restart()
		results := make(chan error)
		for range 20 {
			cmd := b.shell("true")
			go func() { results <- cmd.Run() }()
		}
		for range 20 {
			if err := <-results; !errors.Is(err, client.ErrUnavailable) {
				t.Errorf("a command for a machine that hangs: %v", err)
			}
		}
		must(t, b.Destroy(b.ctx()))
	})
}

// smallHost returns a directory on a filesystem of its own, and a file there
// whose removal frees 2 GiB.
func smallHost(t *testing.T) (dir, ballast string) {
	t.Helper()
	work := string(roosttest.DataDir(t))
	image, mount := filepath.Join(work, "host.img"), filepath.Join(work, "host")
	ballast = filepath.Join(mount, "ballast")
	run := func(args ...string) {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
	}
	run("mkfs.ext4", "-q", "-m", "0", "-T", "largefile4", image, "7400M")
	run("mount", "-o", "loop,X-mount.mkdir", image, mount)
	t.Cleanup(func() { run("umount", mount) })
	run("fallocate", "--length", "2G", ballast)
	return filepath.Join(mount, "data"), ballast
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
			// Unwritten data counts as used, so the writer may pause early and go on once
			// that is written. It stays paused when the pool itself is short.
			await(t, "the writer to be paused for good", func() bool {
				var pool syscall.Statfs_t
				must(t, syscall.Statfs(s.Data.Pool(), &pool))
				marks, _ := filepath.Glob(filepath.Join(s.Data.Run(), "machines", "*", "starved"))
				return int64(pool.Bavail)*pool.Bsize < 3<<29 && len(marks) > 0 && writer.info().State == client.Paused
			})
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
