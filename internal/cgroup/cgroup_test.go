package cgroup_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/cgroup"
)

func newGroup(t *testing.T, limits cgroup.Limits) *cgroup.Group {
	t.Helper()
	parent, err := cgroup.New(fmt.Sprintf("roost-test-%d", os.Getpid()))
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("cgroup v%d", parent.Version())
	g := parent.Child("machine")
	t.Cleanup(func() {
		for _, group := range []*cgroup.Group{g, parent} {
			if err := group.Remove(); err != nil || group.Exists() {
				t.Errorf("%s is still there: %v", group.Path(), err)
			}
		}
	})
	if err := g.Create(); err != nil {
		t.Fatal(err)
	}
	if err := g.SetLimits(limits); err != nil {
		t.Fatal(err)
	}
	if names, err := parent.Children(); err != nil || !slices.Equal(names, []string{"machine"}) {
		t.Fatalf("children = %v, %v", names, err)
	}
	return g
}

func run(t *testing.T, g *cgroup.Group, script string) (string, error) {
	t.Helper()
	var out strings.Builder
	cmd := exec.Command("sh", "-c", script)
	cmd.Stdout, cmd.Stderr = &out, &out
	if err := g.Start(cmd, ""); err != nil {
		t.Fatal(err)
	}
	err := cmd.Wait()
	return out.String(), err
}

func TestKillReachesEveryProcess(t *testing.T) {
	g := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 64 << 20, Processes: 32})
	if out, err := run(t, g, "setsid sleep 300 >/dev/null 2>&1 & sleep 300 >/dev/null 2>&1 &"); err != nil {
		t.Fatal(out, err)
	}
	if pids, err := g.PIDs(); err != nil || len(pids) != 2 {
		t.Errorf("processes = %v, %v; want the two sleeps", pids, err)
	}
	if used, err := g.CPUTime(); err != nil || used <= 0 || used > time.Minute {
		t.Errorf("CPU time = %v, %v", used, err)
	}
	if err := g.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	if pids, err := g.PIDs(); err != nil || len(pids) != 0 {
		t.Errorf("after Kill: %v, %v", pids, err)
	}
}

func TestProcessLimit(t *testing.T) {
	g := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 64 << 20, Processes: 4})
	out, err := run(t, g, "for i in 1 2 3 4 5 6; do sleep 300 >/dev/null 2>&1 & done")
	if err == nil || !strings.Contains(out, "fork") {
		t.Errorf("six processes under a limit of four: %q, %v", out, err)
	}
	if err := g.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestMemoryLimit(t *testing.T) {
	g := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 16 << 20, Processes: 32})
	const hog = "exec dd if=/dev/zero of=/dev/null count=1 bs=%dM"
	if out, err := run(t, g, fmt.Sprintf(hog, 4)); err != nil {
		t.Errorf("4 MiB under a limit of 16: %q, %v", out, err)
	}
	if out, err := run(t, g, fmt.Sprintf(hog, 64)); err == nil {
		t.Errorf("64 MiB fit under a limit of 16: %q", out)
	}
}

func TestAProcessLeavesItsParentsUnit(t *testing.T) {
	g := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 64 << 20, Processes: 32})
	out, err := run(t, g, "cat /proc/self/cgroup")
	if err != nil {
		t.Fatal(out, err)
	}
	for line := range strings.Lines(out) {
		_, noHybrid := os.Stat("/sys/fs/cgroup/unified")
		bySystemd := strings.Contains(line, ":name=systemd:") || strings.HasPrefix(line, "0::") && (g.Version() == 2 || noHybrid == nil)
		if bySystemd && !strings.HasSuffix(line, g.Path()+"\n") {
			t.Errorf("the process is in %s", line)
		}
	}
}

func TestAGroupThatIsBeingRemovedIsEmpty(t *testing.T) {
	parent := newGroup(t, cgroup.Limits{CPUs: 1, MemoryBytes: 64 << 20, Processes: 32})
	g, churned := parent.Child("passing"), make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 300 && err == nil; i++ {
			err = errors.Join(g.Create(), g.Remove())
		}
		churned <- err
	}()
	var wrong error
	for wrong == nil && len(churned) == 0 {
		pids, pidsErr := g.PIDs()
		names, namesErr := g.Children()
		if wrong = errors.Join(pidsErr, namesErr); len(pids)+len(names) > 0 {
			wrong = fmt.Errorf("it has the processes %v and the groups %v", pids, names)
		}
	}
	if err := errors.Join(wrong, <-churned); err != nil {
		t.Error(err)
	}
}
