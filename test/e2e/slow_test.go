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

func TestSlowRandomOperations(t *testing.T) { on(t, "gvisor", testManyRandomOperations) }

func testManyRandomOperations(t *testing.T, s *site) { runModel(t, s, *seed+1, 120) }

func TestSlowTheServerIsKilledMidway(t *testing.T) {
	onBoth(t, func(t *testing.T, s *site) { killMidway(t, s, 8, false) })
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

func TestSlowAGibibyteGoesInAndOut(t *testing.T) { on(t, "gvisor", testAGibibyteGoesInAndOut) }

func testAGibibyteGoesInAndOut(t *testing.T, s *site) {
	b := s.create("m") // with half as much memory as the file has bytes
	roundTrip(t, b, 2<<20)
	before := peakMemory(t, s.PID())
	roundTrip(t, b, 1<<30)
	if grown := peakMemory(t, s.PID()) - before; grown > 48<<20 {
		t.Errorf("the server's memory grew by %d MiB", grown>>20)
	}
}

func TestSlowAptWorks(t *testing.T) { testAptWorks(t, "gvisor") }

func testAptWorks(t *testing.T, isolation string) {
	t.Parallel()
	s := newPlainSite(t, roosttest.Options{Isolation: isolation})
	b := s.create("m")
	if out, err := b.Machine.Command(t.Context(), "sudo", "apt-get", "install", "--yes", "hello").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	b.restart()
	b.want("hello", "Hello, world!")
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
