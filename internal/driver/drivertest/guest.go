package drivertest

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// silence is how long a paused guest is watched for signs of life.
const silence = 300 * time.Millisecond

func shell(script string) wire.Command { return wire.Command{Args: []string{"sh", "-c", script}} }

// Run runs a shell script that must succeed, and returns its trimmed output.
func (m *Machine) Run(script string) string {
	m.t.Helper()
	ctx := bounded(m.t)
	session, err := m.Guest.Start(ctx, shell(script), wire.Attach{})
	check(m.t, err)
	defer session.Close()
	var out strings.Builder
	status, err := collect(ctx, session, &out)
	if err != nil || status != 0 {
		m.t.Fatalf("%s: status %d, error %v, output:\n%s", script, status, err, &out)
	}
	return strings.TrimSpace(out.String())
}

// Want runs a shell script and compares its output.
func (m *Machine) Want(script, want string) {
	m.t.Helper()
	if got := m.Run(script); got != want {
		m.t.Fatalf("%s printed %q, want %q", script, got, want)
	}
}

// Detach starts a shell script and does not wait for it.
func (m *Machine) Detach(script string) {
	m.t.Helper()
	_, err := m.Guest.StartDetached(bounded(m.t), shell(script))
	check(m.t, err)
}

// collect copies a command's output to w until it exits.
func collect(ctx context.Context, session *guest.Session, w io.Writer) (status int, err error) {
	for {
		event, err := session.Next(ctx)
		if err != nil {
			return 0, err
		}
		switch event.Kind {
		case guest.Exit:
			return event.ExitCode, nil
		case guest.Stdout, guest.Stderr:
			_, err := w.Write(event.Data)
			if err := errors.Join(err, session.Ack(event.Offset)); err != nil {
				return 0, err
			}
		}
	}
}

// wantSilent checks that the agent does not answer.
func (m *Machine) wantSilent() {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), silence)
	defer cancel()
	if _, err := m.Guest.Stat(ctx, wire.Path{Path: "/"}); err == nil || ctx.Err() == nil {
		m.t.Fatalf("a paused guest answered: %v", err)
	}
}

// Eventually waits until done reports true.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func runOnHost(t *testing.T, program string, args ...string) {
	t.Helper()
	if out, err := exec.CommandContext(bounded(t), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v: %s", program, err, out)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// report is check for a clean-up, which goes on.
func report(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}
