package cgroup_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
)

func TestFrozenProcessesGoOnOrDieWithoutRunning(t *testing.T) {
	g := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 64 << 20, Processes: 32})
	defer func() { _ = g.Kill(t.Context()) }()
	if frozen, err := g.Freeze(); frozen || err != nil {
		t.Fatalf("an empty group: %v, %v", frozen, err)
	}
	file := filepath.Join(t.TempDir(), "count")
	// Both a program and a process that it has only forked write.
	if out, err := run(t, g, "sh -c 'count() { while :; do echo; sleep 0.01; done; }; count & count' >>"+file+" 2>&1 &"); err != nil {
		t.Fatal(out, err)
	}
	size := func() int64 {
		info, err := os.Stat(file)
		if err != nil {
			return 0
		}
		return info.Size()
	}
	var at int64
	freezeOnceGoing := func() {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); size() < at+4; time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("the processes do not run")
			}
		}
		if frozen, err := g.Freeze(); !frozen || err != nil {
			t.Fatalf("Freeze: %v, %v", frozen, err)
		}
		at = size() + 2 // each may be in the midst of a write
		if time.Sleep(200 * time.Millisecond); size() > at {
			t.Errorf("frozen, they went from %d to %d", at, size())
		}
	}
	freezeOnceGoing()
	if err := g.Thaw(); err != nil {
		t.Fatal(err)
	}
	freezeOnceGoing()
	if err := g.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	if pids, err := g.PIDs(); err != nil || len(pids) > 0 || size() > at {
		t.Errorf("after Kill: %v, %v, and the count went from %d to %d", pids, err, at, size())
	}
}
