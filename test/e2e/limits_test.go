package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
)

const gradualHog = `perl -e 'push @a, "x" x (1<<20) for 1..8000'`

func TestTheOffenderPays(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.createWith("m", client.MachineOptions{MemoryBytes: 256 << 20, Processes: 40})
		b.startWitness("alive")
		if kib := b.number("awk '/MemTotal/ {print $2}' /proc/meminfo"); kib > 256<<10 || kib < 180<<10 {
			t.Errorf("a machine of 256 MiB sees %d KiB", kib)
		}

		for i, prefix := range []string{"exec ", "exec sudo "} {
			if out, err := b.shell(prefix + gradualHog).CombinedOutput(); status(err) != 137 {
				t.Errorf("%sa hog: %v, %q; want it killed", prefix, err, out)
			}
			b.want(askWitness, fmt.Sprint("alive ", i+1))
		}

		// It goes on trying after a refusal, as a fork bomb does, and keeps what it got
		// past the limit.
		const spawn = `perl -e 'for (1..100) { $p = fork // next; $p or sleep(300), exit; push @p, $p } sleep 60 if @p >= 40; ` +
			`print scalar @p; kill 9, @p; 1 while wait > 0'`
		if n := b.number(spawn); n < 20 || n >= 40 {
			t.Errorf("perl forked %d times under a limit of 40", n)
		}
		if s.vm {
			if n := b.number("sudo " + spawn); n < 20 || n >= 40 {
				t.Errorf("root forked %d times under a limit of 40", n)
			}
		} else if err := b.shell("sudo " + spawn).Run(); status(err) != 137 { // gVisor cannot refuse root
			t.Errorf("root past the limit: %v; want it killed", err)
		}
		await(t, "root's processes to end", func() bool { return b.sh("pgrep -cx perl || true") == "0" })
		// The limit is the machine's, not each command's.
		b.sh("for i in $(seq 20); do sleep 300 & done")
		if n := b.number(spawn); n < 5 || n >= 20 {
			t.Errorf("beside 20 processes, perl forked %d times under a limit of 40", n)
		}
		b.want(askWitness, "alive 3")
	})
}

func TestAForkBombCostsOnlyItsCommand(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.createWith("m", client.MachineOptions{Processes: 100})
		b.startWitness("alive")
		for i, prefix := range []string{"", "sudo "} {
			cmd := b.shell(prefix + `perl -e 'while (1) { fork; select undef, undef, undef, 0.1 }'`)
			cmd.Timeout = 4 * time.Second
			if err := cmd.Run(); status(err) != 137 {
				t.Errorf("%sa fork bomb: %v; want it killed", prefix, err)
			}
			b.want("pgrep -cx perl; "+askWitness, fmt.Sprint("0\nalive ", i+1))
		}
	})
}

func TestTheCPULimit(t *testing.T) {
	onBothInASoak(t, func(t *testing.T, s *site) {
		b := s.createWith("m", client.MachineOptions{CPUs: 1})
		parent, err := cgroup.New(s.Data.Cgroup())
		must(t, err)
		before, err := parent.CPUTime()
		must(t, err)
		start := time.Now()
		b.sh(`for i in 1 2 3; do bash -c 'while ((SECONDS < 4)); do :; done' & done; wait`)
		after, err := parent.CPUTime()
		must(t, err)
		// QEMU's own threads get a share on top of the guest's processor.
		if cores := float64(after-before) / float64(time.Since(start)); cores > 1.3 {
			t.Errorf("a machine with one CPU used %.2f", cores)
		}
	})
}

func allocated(t *testing.T, path string) int64 {
	t.Helper()
	var st syscall.Stat_t
	must(t, syscall.Stat(path, &st))
	return st.Blocks * 512
}

func TestAFullDiskHurtsOnlyTheWriter(t *testing.T) {
	on(t, "gvisor", testAFullDiskHurtsOnlyTheWriter)
}

func testAFullDiskHurtsOnlyTheWriter(t *testing.T, s *site) {
	b := s.createWith("m", client.MachineOptions{DiskBytes: 128 << 20})
	b.sh("echo kept >note")
	empty := b.checkpoint(client.CheckpointOptions{})
	out, err := b.shell("sudo dd if=/dev/zero of=big bs=1M count=200").CombinedOutput()
	if status(err) != 1 || !strings.Contains(string(out), "No space left") {
		t.Fatalf("200 MiB on a disk of 128: %v, %q", err, out)
	}
	b.sh("sync; sudo sh -c 'cat /dev/zero >>big; for i in $(seq 200); do echo >small-$i; done' 2>/dev/null; true")
	b.hibernate()
	b.fork("copy").want("cat note", "kept")
	must(t, s.box("copy").Destroy(s.ctx()))
	b.restart()
	full := b.restore(empty)
	b.restore(full)
	b.want("cat note", "kept")

	checkpoints, err := b.Checkpoints(b.ctx())
	must(t, err)
	for _, c := range checkpoints {
		must(t, b.DeleteCheckpoint(b.ctx(), c.ID))
	}
	disk := s.PoolFiles("disks")[0]
	if used := allocated(t, disk); used < 90<<20 {
		t.Fatalf("the full disk %s takes %d bytes", filepath.Base(disk), used)
	}
	b.sh("sudo rm big; sync")
	await(t, "deleted data to go back to the pool", func() bool { b.pause(); b.sh("true"); return allocated(t, disk) < 30<<20 })
}

// A stopped runtime stands for a guest in any trouble: nothing in it answers.
func TestAGuestCannotStandInTheWay(t *testing.T) {
	on(t, "gvisor", testAGuestCannotStandInTheWay)
}

func testAGuestCannotStandInTheWay(t *testing.T, s *site) {
	done := make(chan error)
	operations := map[string]func(box) error{
		"stop":    func(b box) error { _, err := b.Stop(b.ctx()); return err },
		"restart": func(b box) error { _, err := b.Restart(b.ctx()); return err },
		"restore": func(b box) error { _, err := b.Restore(b.ctx(), "v1"); return err },
		"destroy": func(b box) error { return b.Destroy(b.ctx()) },
	}
	for name, operation := range operations {
		b := s.create(name)
		b.sh("echo kept >note")
		b.checkpoint(client.CheckpointOptions{})
		signalRuntime(t, b.hostProcesses(), syscall.SIGSTOP)
		go func() { done <- operation(b) }()
	}
	for range operations {
		must(t, <-done)
	}
	for _, name := range []string{"stop", "restart", "restore"} {
		s.box(name).want("cat note", "kept")
	}
	s.wantNoLeaks()
}
