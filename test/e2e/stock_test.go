package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/testnet"
)

// usualSize is what a new server keeps ready. Under emulation it is what tests can afford.
func (s *site) usualSize() client.MachineOptions {
	if s.vm {
		return client.MachineOptions{CPUs: 1, MemoryBytes: 512 << 20}
	}
	return client.MachineOptions{MemoryBytes: 2 << 30}
}

// awaitStock returns the two runs of a gvisor server that was started with devserver.WithStock.
func (s *site) awaitStock() (ready, spare string) {
	s.t.Helper()
	await(s.t, "the stock", func() bool {
		allReady, allSpare := devserver.Stock(s.Data)
		if len(allReady) != 1 || len(allSpare) != 1 {
			return false
		}
		ready, spare = allReady[0], allSpare[0]
		return true
	})
	return ready, spare
}

func (s *site) cgroupOf(run string) *cgroup.Group {
	s.t.Helper()
	group, err := cgroup.New(filepath.Join(s.Data.Cgroup(), run))
	must(s.t, err)
	return group
}

func (b box) runName() string {
	b.t.Helper()
	dirs := devserver.RunDirs(b.Data, b.info().ID)
	if len(dirs) != 1 {
		b.t.Fatalf("%s has the runs %v, want one", b.Name(), dirs)
	}
	return filepath.Base(dirs[0])
}

func (b box) wantRun(run string) {
	b.t.Helper()
	if got := b.runName(); got != run {
		b.t.Fatalf("%s has the run %s, want %s from the stock", b.Name(), got, run)
	}
}

const askIdentity = "hostname; cat /etc/hostname /etc/machine-id /proc/sys/kernel/random/boot_id; grep -c roost /etc/hosts"

func TestAReadyMachineIsLikeAnyOther(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		names := s.net.DNS()
		for name, addr := range map[string]string{"a.test": egressShared, "c.test": egressOther} {
			names.Set(name, addr)
			s.net.ServeHTTP(addr+":80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Host) }))
		}
		const fetch = "for host in a c; do curl -s --max-time 60 $host.test || printf -; done"

		ready, _ := s.awaitStock()
		if s.wantNoLeaks(); len(s.names()) > 0 {
			t.Fatalf("the stock shows as %v", s.names())
		}
		options := s.usualSize()
		options.Env, options.NetworkPolicy = map[string]string{"OWN": "first"}, new(allowing("a.test"))
		first := s.createWith("first", options)
		first.wantRun(ready)
		first.want("echo $OWN; grep -c a.test /.sprite/policy/network.json; "+fetch, "first\n1\na.test-")
		first.startWitness("kept")

		ready, _ = s.awaitStock()
		second := s.createWith("second", s.usualSize())
		second.wantRun(ready)
		second.want("echo -$OWN-; "+fetch, "--\na.testc.test")

		// One of another size boots, and the next like it is ready.
		ready, _ = s.awaitStock()
		booted := s.create("booted")
		await(t, "the stock to follow", func() bool { now, _ := s.awaitStock(); return now != ready })
		ready, spare := s.awaitStock()
		small := s.create("small")
		small.wantRun(ready)
		const traces = "ls -A / /.roost /run ~; cut -d' ' -f2,3 /proc/mounts; ulimit -n; grep MemTotal /proc/meminfo; nproc; env | grep -v HOSTNAME | sort"
		small.want(traces, booted.sh(traces))
		bootIDs := map[string]bool{}
		for _, b := range []box{first, second, booted, small} {
			got, id := strings.Fields(b.sh(askIdentity)), strings.ReplaceAll(strings.TrimPrefix(b.info().ID, "sprite-"), "-", "")
			if len(got) != 5 || !slices.Equal(got, []string{b.Name(), b.Name(), id, got[3], "1"}) || bootIDs[got[3]] {
				t.Fatalf("%s, with the id %s, takes itself for %q", b.Name(), id, got)
			}
			bootIDs[got[3]] = true
		}

		// The next server adopts what was taken, and clears away what was not.
		s.Restart()
		if s.cgroupOf(spare).Exists() {
			t.Errorf("%s has outlived its server", spare)
		}
		first.want(askWitness+"; echo $OWN; "+fetch, "kept 1\nfirst\na.test-")
		s.wantNoLeaks()
	}, append([]string{"--resolver", testnet.DNSAddr}, devserver.WithStock...)...)
}

func TestEveryStartTakesASpareRuntime(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.net.ServeHTTP(egressShared+":80", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "out") }))
		const fetch = "curl -sS --max-time 60 " + egressShared
		takesSpare := func(start func() box) box {
			t.Helper()
			var spares []string
			await(t, "a spare", func() bool { _, spares = devserver.Stock(s.Data); return len(spares) == 1 })
			b := start()
			b.wantRun(spares[0])
			return b
		}
		b := takesSpare(func() box { return s.createWith("m", s.usualSize()) })
		b.startWitness("kept")
		b.sh("echo before >note")
		saved := b.checkpoint(client.CheckpointOptions{Memory: true})
		const look = "cat note /.sprite/checkpoints/v1/home/sprite/note; sudo touch /.roost/agent /.roost/link/x 2>&1 | grep -c Read-only; " + askWitness

		b.hibernate()
		takesSpare(func() box { b.do(b.Wake, client.Running); return b }).want(look, "before\nbefore\n2\nkept 1")
		takesSpare(func() box { return b.fork("copy") }).want("cat note; "+askWitness, "before\nkept 2")
		b.sh("echo after >note")
		takesSpare(func() box { b.restore(saved); return b }).want(look, "before\nbefore\n2\nkept 1")
		if log := s.Log(); strings.Contains(log, "the runtime again") || strings.Contains(log, "ahead of") {
			t.Fatalf("a spare was given up:\n%s", log)
		}

		// A spare that has lost a process costs neither the memory nor the network.
		b.hibernate()
		takesSpare(func() box {
			_, spares := devserver.Stock(s.Data)
			pids, err := s.cgroupOf(spares[0]).PIDs()
			must(t, err)
			gofers := slices.DeleteFunc(pids, func(pid int) bool { return !isGofer(pid) })
			signalRuntime(t, gofers, syscall.SIGKILL)
			await(t, "the gofer to end", func() bool { return errorOf(os.Stat(fmt.Sprintf("/proc/%d/ns/mnt", gofers[0]))) != nil })
			b.want(askWitness+"; "+fetch, "kept 2\nout")
			return b
		})

		// Nor does a server that dies once the guest may run.
		b.hibernate()
		takesSpare(func() box {
			_, spares := devserver.Stock(s.Data)
			group, woken := s.cgroupOf(spares[0]), make(chan error, 1)
			if frozen, err := group.Freeze(); !frozen {
				t.Fatalf("cannot hold up the spare: %v", err)
			}
			go func() { woken <- errorOf(b.Wake(b.ctx())) }()
			await(t, "the load", func() bool {
				return errorOf(os.Stat(filepath.Join(s.Data.Run(), "machines", spares[0], "d", "starting"))) == nil
			})
			s.Kill()
			t.Logf("the wake that was cut off: %v", <-woken)
			must(t, group.Thaw())
			s.Restart()
			b.want(askWitness, "kept 3")
			return b
		})

		// The host follows no link that a guest puts in the way of its mounts.
		b.stop()
		s.box("copy").sh("sudo sh -c 'mv /.roost /moved && ln -s moved /.roost'")
		s.box("copy").restart()
		s.box("copy").want("cat note; readlink /.roost; "+fetch, "before\nmoved\nout")
		s.wantNoLeaks()
	}, "--spare", "1")
}

func isGofer(pid int) bool {
	args, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "cmdline")) // then it has ended
	return strings.HasPrefix(string(args), "runsc-gofer\x00")
}
