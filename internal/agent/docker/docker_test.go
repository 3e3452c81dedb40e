package docker

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// startByHand runs a shell under the daemon's name, and records it as a daemon would.
func startByHand(t *testing.T, prelude string, files ...*os.File) (*Supervisor, int) {
	t.Helper()
	s := New(Config{Root: t.TempDir()})
	program := s.path("/dockerd")
	cmd := exec.Command(program, "-c", prelude+"; echo; read line")
	cmd.ExtraFiles = files
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, os.Symlink("/bin/sh", program), os.MkdirAll(filepath.Dir(s.path(pidFile)), 0o755), cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	_, err := bufio.NewReader(out).ReadByte()
	if err := errors.Join(err, os.WriteFile(s.path(pidFile), fmt.Append(nil, cmd.Process.Pid), 0o644)); err != nil {
		t.Fatal(err)
	}
	return s, cmd.Process.Pid
}

func TestAPolicyEndsADaemonThatWasStartedByHand(t *testing.T) {
	s, pid := startByHand(t, "true")
	if s.Confine(wire.Confinement{}); !isDaemon(pid) {
		t.Fatal("the daemon ended without a policy")
	}
	if s.Confine(wire.Confinement{NoNewPrivileges: true}); isDaemon(pid) {
		t.Error("the daemon runs on under a policy")
	}

	s, pid = startByHand(t, "trap '' TERM")
	if s.endOther(time.Millisecond); isDaemon(pid) {
		t.Error("a daemon that ignores SIGTERM runs on")
	}
}
