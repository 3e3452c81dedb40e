package e2e

import (
	"io"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/devserver"
)

func (s *site) usageOf(id string) client.UsageLine {
	s.t.Helper()
	report, err := s.Client.UsageReport(s.ctx(), client.ReportOptions{Since: time.Now().Add(-24 * time.Hour)})
	must(s.t, err)
	for _, line := range report.Lines {
		if line.ID == id {
			return line
		}
	}
	s.t.Fatalf("the report has no line for %s: %+v", id, report.Lines)
	return client.UsageLine{}
}

// kernelCPU is what the host has counted for the server's only runtime, in seconds.
func (s *site) kernelCPU() float64 {
	s.t.Helper()
	all, err := cgroup.New(s.Data.Cgroup())
	must(s.t, err)
	runs, err := all.Children()
	if err != nil || len(runs) != 1 {
		s.t.Fatalf("the runs are %v (%v), want one", runs, err)
	}
	used, err := all.Child(runs[0]).CPUTime()
	must(s.t, err)
	return used.Seconds()
}

func wantBetween[T int64 | float64](t *testing.T, what string, got, least, most T) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

const (
	// burst writes burstBytes to the disk, and works a little.
	burst      = `head -c 16M /dev/urandom >>data; sync`
	burstBytes = 16 << 20
	// burstSlack is for the filesystem's own writes.
	burstSlack = 8 << 20
)

func TestUsage(t *testing.T) { on(t, "gvisor", testUsage) }

func testUsage(t *testing.T, s *site) {
	before := time.Now()
	b := s.create("m")
	created, id := time.Now(), b.info().ID
	b.sh("sync")
	written := s.usageOf(id).WrittenBytes
	wantBursts := func(what string, n int64) client.UsageLine {
		t.Helper()
		got := s.usageOf(id)
		wantBetween(t, "bytes written "+what, got.WrittenBytes-written, n*burstBytes, n*burstBytes+burstSlack)
		written = got.WrittenBytes
		return got
	}

	// One burst is recorded, one is not when the server dies, and one comes while it is away.
	listener := s.net.Listen("198.51.100.7:8000")
	b.detach(`bash -c 'exec 3<>/dev/tcp/198.51.100.7/8000; head -c 1M /dev/zero >&3; head -c 4096 <&3 >/dev/null; echo >&3'`)
	conn, err := listener.Accept()
	must(t, err)
	defer conn.Close()
	_, err = conn.Write(make([]byte, 4096))
	must(t, err)
	must(t, errorOf(io.CopyN(io.Discard, conn, 1<<20+1)))
	await(t, "the gateway to count what it has relayed", func() bool { return s.usageOf(id).EgressBytes > 1<<20 })
	b.sh(burst)
	wantBursts("at first", 1)
	b.sh(burst)
	b.detach("sleep 0.3; " + burst + "; touch /dev/shm/done")
	s.Kill()
	time.Sleep(600 * time.Millisecond)
	s.Restart()
	s.Restart()
	b.sh("until test -e /dev/shm/done; do sleep 0.05; done")
	leastCPU, leastTime := s.kernelCPU(), time.Since(created)
	got := wantBursts("across the server's deaths", 2)
	wantBetween(t, "CPU-seconds", got.CPUSeconds, leastCPU-1e-6, s.kernelCPU())
	wantBetween(t, "running seconds", got.RunningSeconds, leastTime.Seconds()-0.01, time.Since(before).Seconds())
	wantBetween(t, "MiB of memory on average", float64(got.MemoryMiBSeconds)/got.RunningSeconds, 2, 640)
	wantBetween(t, "bytes stored", got.StoredBytes, 3*burstBytes, 3*burstBytes+4*burstSlack)
	if got.EgressBytes != 1<<20+1 || got.ReceivedBytes != 4096 {
		t.Errorf("%d bytes went out and %d came in, want %d and 4096", got.EgressBytes, got.ReceivedBytes, 1<<20+1)
	}

	// Sleep costs storage alone, and saving the memory is no write of the machine's.
	b.pause()
	paused := wantBursts("up to the pause", 0)
	s.Restart()
	b.hibernate()
	s.Restart()
	asleep := wantBursts("in the sleep", 0)
	if asleep.RunningSeconds != paused.RunningSeconds || asleep.CPUSeconds != paused.CPUSeconds || asleep.MemoryMiBSeconds != paused.MemoryMiBSeconds {
		t.Errorf("the sleep cost compute: from %+v to %+v", paused.UsageAmounts, asleep.UsageAmounts)
	}
	if asleep.StoredMiBSeconds <= paused.StoredMiBSeconds || asleep.StoredBytes <= paused.StoredBytes {
		t.Errorf("the sleep cost no storage: from %+v to %+v", paused.UsageAmounts, asleep.UsageAmounts)
	}

	// Each way for a runtime to end takes a last reading.
	checkpoint := b.checkpoint(client.CheckpointOptions{})
	for _, end := range []struct {
		name string
		do   func()
	}{
		{"restore", func() { b.restore(checkpoint); b.pause() }},
		{"stop", b.stop},
		{"crash", func() { signalRuntime(t, b.hostProcesses(), syscall.SIGKILL); b.awaitState(client.Stopped) }},
		{"crash without a server", func() {
			pids := b.hostProcesses()
			s.Kill()
			signalRuntime(t, pids, syscall.SIGKILL)
			await(t, "the runtime to end", func() bool {
				left, err := devserver.Processes(s.Data, id)
				return err == nil && len(left) == 0
			})
			s.Restart()
			b.awaitState(client.Stopped)
		}},
		{"destroy", func() { must(t, b.Destroy(b.ctx())) }},
	} {
		cpu := s.usageOf(id).CPUSeconds
		b.do(b.Wake, client.Running)
		cpu, began := math.Max(cpu, s.usageOf(id).CPUSeconds), s.kernelCPU()
		b.sh(burst)
		cpu += s.kernelCPU() - began
		end.do()
		if got := s.usageOf(id); got.CPUSeconds < cpu-1e-3 {
			t.Errorf("after the %s there are %v CPU-seconds, want at least %v", end.name, got.CPUSeconds, cpu)
		} else if s.vm && strings.HasPrefix(end.name, "crash") {
			written = got.WrittenBytes // the count went with the process
		} else {
			wantBursts("up to the "+end.name, 1)
		}
	}

	destroyed := s.usageOf(id)
	later := s.create("m").info().ID
	if again := s.usageOf(id); again.UsageAmounts != destroyed.UsageAmounts || again.DeletedAt.IsZero() || again.StoredBytes != 0 {
		t.Errorf("the destroyed machine went from %+v to %+v", destroyed, again)
	}
	if fresh := s.usageOf(later); fresh.Name != "m" || fresh.WrittenBytes > burstSlack || !fresh.DeletedAt.IsZero() {
		t.Errorf("the later machine of its name has %+v", fresh)
	}
}
