package process_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/roostvm/roost/internal/process"
)

func TestFollowAndKill(t *testing.T) {
	cmd := exec.Command("sleep", "300")
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	file := filepath.Join(t.TempDir(), "pid")
	if err := process.Record(file, cmd.Process.Pid); err != nil {
		t.Fatal(err)
	}
	p, err := process.Open(file)
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	select {
	case <-p.Done():
		t.Fatal("a live process is reported as ended")
	default:
	}
	if err := p.Kill(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, err := process.Open(file); !errors.Is(err, process.ErrGone) {
		t.Fatalf("opening a zombie: %v, want ErrGone", err)
	}
}

func TestAnotherProcessWithThePIDIsNotOpened(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pid")
	for _, text := range []string{fmt.Sprintf("%d other-boot/1\n", os.Getpid()), "", "junk"} {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := process.Open(file); !errors.Is(err, process.ErrGone) {
			t.Errorf("%q: %v, want ErrGone", text, err)
		}
	}
}
