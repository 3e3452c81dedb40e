//go:build slow

package e2e

import (
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/devserver"
)

func TestSlowAVMIsKeptReady(t *testing.T) {
	on(t, "vm", func(t *testing.T, s *site) {
		first := s.create("first")
		var ready []string
		await(t, "a ready machine", func() bool { ready, _ = devserver.Stock(s.Data); return len(ready) == 1 })
		b := s.create("second")
		b.wantRun(ready[0])
		const random = "head -c 16 /dev/urandom | od -x; cat /etc/machine-id"
		if b.want("hostname", "second"); b.sh(random) == first.sh(random) {
			t.Error("two machines have the same random state and id")
		}
		wantBetween(t, "its clock", int64(b.number("date +%s"))-time.Now().Unix(), -5, 5)

		// The next server must know under which user it runs, to save it.
		b.startWitness("kept")
		s.Restart()
		b.hibernate()
		b.want(askWitness, "kept 1")
		s.wantNoLeaks()
	}, devserver.WithStock...)
}

func TestSlowTheStockGivesWay(t *testing.T) {
	const reserve = 1 << 30
	on(t, "gvisor", func(t *testing.T, s *site) {
		ready, spare := s.awaitStock()
		for _, run := range []string{ready, spare} {
			pids, err := s.cgroupOf(run).PIDs()
			must(t, err)
			signalRuntime(t, pids, syscall.SIGKILL)
		}
		b := s.createWith("m", s.usualSize())
		await(t, "the dead to be replaced", func() bool { r, sp := s.awaitStock(); return r != ready && sp != spare })
		b.pause()

		group, err := cgroup.New(s.Data.Cgroup())
		must(t, err)
		limit := func(bytes int64) {
			must(t, group.SetLimits(cgroup.Limits{CPUs: 8 * runtime.NumCPU(), MemoryBytes: bytes, Processes: 1 << 20}))
		}
		limit(2 * reserve)
		room, err := group.MemoryRoom()
		must(t, err)
		limit(3*reserve - room.AvailableBytes - 4<<20)
		await(t, "the stock to go", func() bool { runs, _ := group.Children(); return len(runs) == 1 })
		time.Sleep(time.Second)
		if runs, _ := group.Children(); len(runs) != 1 || b.info().State != client.Paused {
			t.Fatalf("giving up the stock was enough, and the host has %v, with the machine %s", runs, b.info().State)
		}

		limit(2 * reserve)
		b.restart()
		s.awaitStock()
	}, append([]string{"--memory-reserve", strconv.Itoa(reserve)}, devserver.WithStock...)...)
}
