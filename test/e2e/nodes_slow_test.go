//go:build slow

package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cgroup"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowLease(t *testing.T) { testLease(t, "gvisor") }

// leased is a cluster of one node, with a machine that counts.
type leased struct {
	*roosttest.Cluster
	node    *roosttest.Node
	virtual bool
}

func (l leased) run(t *testing.T) (dir string, group *cgroup.Group) {
	t.Helper()
	runs, _ := filepath.Glob(filepath.Join(l.node.Data.Run(), "machines", "*")) // the pattern is well formed
	if len(runs) != 1 {
		t.Fatalf("the node has the runs %v", runs)
	}
	group, err := cgroup.New(filepath.Join(l.node.Data.Cgroup(), filepath.Base(runs[0])))
	must(t, err)
	return runs[0], group
}

func (l leased) cpuTime(t *testing.T) time.Duration {
	t.Helper()
	_, group := l.run(t)
	used, err := group.CPUTime()
	must(t, err)
	return used
}

func (l leased) counter(t *testing.T) string {
	dir, _ := l.run(t)
	return filepath.Join(disk.Overlay(dir).Root(), "home/sprite/count")
}

// progress grows while the guest runs, and is read without the server: the counter's file
// where the host has the disk mounted, and otherwise the runtime's processor time.
func (l leased) progress(t *testing.T) int64 {
	t.Helper()
	if l.virtual {
		return l.cpuTime(t).Milliseconds()
	}
	info, err := os.Stat(l.counter(t))
	must(t, err)
	return info.Size()
}

// ask returns the one boolean of a query.
func (l leased) ask(t *testing.T, query string) (yes bool) {
	t.Helper()
	db, err := l.Connect(t.Context())
	must(t, err)
	defer db.Close(t.Context())
	must(t, db.QueryRow(t.Context(), query).Scan(&yes))
	return yes
}

// frozenInTime waits for the lease to end in the database. From then on, nothing may run.
func (l leased) frozenInTime(t *testing.T) int64 {
	t.Helper()
	await(t, "the lease to end", func() bool {
		return l.ask(t, "SELECT lease_until < EXTRACT(EPOCH FROM now()) * 1000 FROM nodes WHERE name = 'n1'")
	})
	at := l.progress(t)
	l.staysAt(t, at)
	return at
}

func (l leased) staysAt(t *testing.T, at int64) {
	t.Helper()
	before := l.cpuTime(t)
	time.Sleep(300 * time.Millisecond) // which can only let a fault show
	if now, used := l.progress(t), l.cpuTime(t)-before; now != at || used > 10*time.Millisecond {
		t.Errorf("without a lease, the machine went from %d to %d, in %v of a processor", at, now, used)
	}
}

func (l leased) awaitRefusal(t *testing.T, why string) {
	t.Helper()
	await(t, "a 503 that says "+why, func() bool {
		response, err := l.node.HTTP.Get(l.node.URL + "/healthz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body) // then it does not say why
		return response.StatusCode == http.StatusServiceUnavailable && strings.Contains(string(text), why)
	})
}

// startLeased shortens the lease only after prepare, since on a loaded host it may end unasked.
func startLeased(t *testing.T, isolation string, prepare func(*site)) leased {
	t.Helper()
	c := roosttest.StartCluster(t, roosttest.ClusterOptions{Nodes: make([]roosttest.NodeOptions, 1), Isolation: isolation})
	n := c.Nodes[0]
	l, watchdog := leased{c, n, isolation == "vm"}, n.WatchdogPID()
	prepare(throughNode(t, n))
	must(t, n.Stop())
	l.ask(t, "UPDATE nodes SET lease_until = 0 RETURNING TRUE")
	n.SetArgs("--lease", roosttest.ShortLease.String())
	must(t, n.Start())
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", watchdog))
	if err != nil || n.WatchdogPID() != watchdog || !strings.Contains(string(groups), n.Data.WatchdogCgroup()) {
		t.Fatalf("the watchdog must outlive its server, in a cgroup of its own: %s%v", groups, err)
	}
	return l
}

// sh runs a script in a machine, again whenever the node refuses for want of its lease.
func (l leased) sh(t *testing.T, machine, script string) string {
	t.Helper()
	var out []byte
	l.served(t, func() (err error) {
		out, err = throughNode(t, l.node).box(machine).shell(script).Output()
		return err
	})
	return strings.TrimSpace(string(out))
}

func (l leased) served(t *testing.T, request func() error) {
	t.Helper()
	var err error
	await(t, "the node to have its lease", func() bool {
		err = request()
		return err == nil || !strings.Contains(err.Error(), "has no lease")
	})
	must(t, err)
}

func testLease(t *testing.T, isolation string) {
	t.Parallel()
	l := startLeased(t, isolation, func(s *site) {
		b := s.create("counter")
		b.sh("touch count")
		b.detach("while :; do :; done") // which needs no kernel to go on
		b.detach(`i=0; while :; do i=$((i+1)); echo $i >> count; sleep 0.02; done`)
	})
	c, n := l.Cluster, l.node
	starts := func() int { return strings.Count(n.Log(), "listening for other nodes") }
	step := func(name string, f func(*testing.T)) {
		if !t.Run(name, f) {
			t.FailNow()
		}
	}
	goesOn := func(t *testing.T, from int64) {
		t.Helper()
		must(t, n.Start())
		await(t, "the counter to go on", func() bool { return l.progress(t) > from })
		if wrong := l.sh(t, "counter", checkCount); wrong != "" {
			t.Error(wrong)
		}
		var events []client.Event
		l.served(t, func() (err error) {
			events, err = n.Client.Machine("counter").Events(t.Context())
			return err
		})
		if slices.ContainsFunc(events, func(e client.Event) bool { return e.Type == "crashed" }) {
			t.Error("the machine was taken for crashed")
		}
	}

	step("SIGSTOP, after the watchdog was killed", func(t *testing.T) {
		old := n.WatchdogPID()
		if old == 0 {
			t.Fatal("there is no watchdog")
		}
		must(t, syscall.Kill(old, syscall.SIGKILL))
		await(t, "another watchdog", func() bool { pid := n.WatchdogPID(); return pid != 0 && pid != old })
		must(t, n.Suspend())
		goesOn(t, l.frozenInTime(t))
	})
	step("SIGKILL, and a start without the database", func(t *testing.T) {
		n.Kill()
		at := l.frozenInTime(t)
		c.Postgres.Crash()
		must(t, n.Restart())
		l.awaitRefusal(t, "cannot reach its database")
		l.staysAt(t, at)
		must(t, c.Postgres.Resume())
		goesOn(t, at)
	})
	step("cut from the database, with a command attached", func(t *testing.T) {
		var attached *client.Cmd
		l.served(t, func() error {
			attached = throughNode(t, n).box("counter").shell("touch waiting; until [ -e go ]; do sleep 0.05; done")
			return attached.Start()
		})
		l.sh(t, "counter", "until [ -e waiting ]; do sleep 0.05; done")
		must(t, n.CutDatabase())
		at := l.frozenInTime(t)
		l.awaitRefusal(t, "cannot reach its database")
		goesOn(t, at)
		l.sh(t, "counter", "touch go")
		must(t, attached.Wait())
	})
	step("the fence moves, and the machine stays", func(t *testing.T) {
		before := starts()
		l.ask(t, "UPDATE nodes SET fence = fence + 1 WHERE name = 'n1' RETURNING TRUE")
		await(t, "the server to start again", func() bool { return starts() > before })
		goesOn(t, l.progress(t))
	})
	step("the fence moves, and the machine is given away", func(t *testing.T) {
		must(t, n.Suspend())
		at := l.frozenInTime(t)
		before := starts()
		var count *os.File
		if !l.virtual {
			var err error
			count, err = os.Open(l.counter(t))
			must(t, err)
			defer count.Close()
		}
		l.ask(t, `WITH fenced AS (UPDATE nodes SET fence = fence + 1 WHERE name = 'n1')
			UPDATE machines SET node = 'local', state = 'stopped', run = '' RETURNING TRUE`)
		must(t, n.Continue())
		await(t, "the runtime to end", func() bool {
			group, err := cgroup.New(n.Data.Cgroup())
			must(t, err)
			runs, err := group.Children()
			if err != nil || len(runs) == 0 {
				return err == nil
			}
			pids, err := group.Child(runs[0]).PIDs()
			return err == nil && len(pids) == 0
		})
		if count != nil {
			info, err := count.Stat()
			if must(t, err); info.Size() != at {
				t.Errorf("the machine ran on from %d to %d after it was given away", at, info.Size())
			}
			count.Close()
		}
		await(t, "the server to start again", func() bool { return starts() > before })
		l.ask(t, "DELETE FROM machines RETURNING TRUE")
	})
}
