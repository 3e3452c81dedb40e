package agent_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

func (m *machine) startProcess(cmd wire.Command, tag string) (*guest.Session, wire.ProcessSelector) {
	m.t.Helper()
	s, err := m.StartProcess(m.ctx, cmd, tag)
	check(m.t, err)
	m.t.Cleanup(s.Leave)
	return s, wire.ProcessSelector{PID: s.Info().PID}
}

func withStdin(script string) wire.Command {
	cmd := sh(script)
	cmd.Stdin = true
	return cmd
}

func TestProcessesAreListedAsTheyWereAskedFor(t *testing.T) {
	m := newMachine(t)
	m.start(sh("exec sleep 1000"), "") // which is no process
	cmd := withStdin("exec cat")
	cmd.Env, cmd.Dir = []string{"A=1"}, "."
	_, which := m.startProcess(cmd, "web")
	long, _ := m.startProcess(wire.Command{Args: []string{"sh", "-c", "exec sleep 1000", strings.Repeat("\x01", 100<<10)}, Env: []string{"B=" + strings.Repeat("\x01", 100<<10)}}, "")

	m.disconnect()
	m.connect()
	list, err := m.Processes(m.ctx)
	check(t, err)
	if len(list) != 2 || list[1].PID != long.Info().PID {
		t.Fatalf("listed %.200v", list)
	}
	want(t, fmt.Sprint(list[0]), fmt.Sprint(wire.Process{PID: which.PID, Tag: "web", Args: cmd.Args, Env: cmd.Env, Dir: "."}))

	check(t, m.SignalProcess(m.ctx, wire.ProcessSelector{Tag: "web"}, "KILL"))
	list, err = m.Processes(m.ctx)
	check(t, err)
	want(t, len(list), 1)
	wantCode(t, m.SignalProcess(m.ctx, which, "KILL"), wire.CodeNoSession)
	wantCode(t, m.SignalProcess(m.ctx, wire.ProcessSelector{PID: 1}, "TERM"), wire.CodeNoSession)
	ended, err := m.JoinProcess(m.ctx, which)
	check(t, err)
	want(t, m.wait(ended).code, 128+int(syscall.SIGKILL))
}

func TestAProcessThatCannotStartIsAnError(t *testing.T) {
	m := newMachine(t)
	wantCode(t, second(m.StartProcess(m.ctx, wire.Command{Args: []string{"no-such-program"}}, "")), "ENOEXEC")
	wantCode(t, second(m.StartProcess(m.ctx, wire.Command{Args: []string{"true"}, Dir: "missing"}, "")), "ENOENT")
	wantCode(t, second(m.StartProcess(m.ctx, wire.Command{Args: []string{"true"}, User: "stranger"}, "")), wire.CodeUnknownUser)
	wantCode(t, second(m.StartProcess(m.ctx, sh("true"), strings.Repeat("t", wire.MaxProcessTag+1))), "EINVAL")
}

func TestJoiningAProcessRepeatsAndLosesNothing(t *testing.T) {
	m := newMachine(t)
	first, which := m.startProcess(withStdin("echo had; read a; echo missed; read b; echo new"), "")
	first.Confirm(int64(len(m.readUntil(first, "had\n"))))
	check(t, m.WriteToProcess(m.ctx, wire.ProcessInput{ProcessSelector: which}, []byte("\n")))
	m.readUntil(first, "missed\n") // which never reaches the far client
	first.Leave()
	m.eventually("it has left", func() bool { return m.info(first.Info().ID).Attached == 0 })

	again, err := m.JoinProcess(m.ctx, which)
	check(t, err)
	want(t, m.readUntil(again, "missed\n"), "missed\n")
	beside, err := m.JoinProcess(m.ctx, which)
	check(t, err, m.CloseProcessInput(m.ctx, which))
	want(t, m.wait(again), result{stdout: "new\n"})
	want(t, m.wait(beside), result{stdout: "new\n"})
}

func TestOverlappingInputsStayWhole(t *testing.T) {
	m := newMachine(t)
	s, which := m.startProcess(withStdin("exec cat"), "")
	const size = 300 << 10
	go func() {
		var writers sync.WaitGroup
		for _, letter := range []byte("abcdef") {
			writers.Go(func() {
				if err := m.WriteToProcess(m.ctx, wire.ProcessInput{ProcessSelector: which}, bytes.Repeat([]byte{letter}, size)); err != nil {
					t.Error(err)
				}
			})
		}
		writers.Wait()
		if err := m.CloseProcessInput(m.ctx, which); err != nil {
			t.Error(err)
		}
	}()
	got := []byte(m.wait(s).stdout)
	want(t, len(got), 6*size)
	runs := slices.Compact(got)
	slices.Sort(runs)
	want(t, string(runs), "abcdef")
}

func TestInputThatAProcessCannotTakeIsRefused(t *testing.T) {
	m := newMachine(t)
	write := func(which wire.ProcessSelector, tty bool) error {
		return m.WriteToProcess(m.ctx, wire.ProcessInput{ProcessSelector: which, TTY: tty}, []byte("x"))
	}
	_, without := m.startProcess(sh("exec sleep 1000"), "")
	wantCode(t, write(without, false), wire.CodeNoInput)
	wantCode(t, write(without, true), wire.CodeNoInput)
	wantCode(t, m.ResizeProcess(m.ctx, without, wire.Size{Rows: 1, Cols: 1}), "ENOTTY")

	_, terminal := m.startProcess(wire.Command{Args: []string{"cat"}, TTY: true}, "")
	wantCode(t, write(terminal, false), wire.CodeNoInput)
	wantCode(t, m.CloseProcessInput(m.ctx, terminal), wire.CodeNoInput)

	s, closes := m.startProcess(withStdin("exec <&-; echo closed; exec sleep 1000"), "")
	m.readUntil(s, "closed")
	m.eventually("the pipe has no reader", func() bool { return write(closes, false) != nil }) // another test's fork may hold it
	wantCode(t, write(closes, false), wire.CodeNoInput)

	_, closed := m.startProcess(withStdin("exec sleep 1000"), "")
	check(t, m.WriteToProcess(m.ctx, wire.ProcessInput{ProcessSelector: closed}, nil), write(closed, false))
	check(t, m.CloseProcessInput(m.ctx, closed), m.CloseProcessInput(m.ctx, closed))
	wantCode(t, write(closed, false), wire.CodeNoInput)
}

func TestUnreadInputIsBounded(t *testing.T) {
	m := newMachine(t)
	_, which := m.startProcess(withStdin("exec sleep 1000"), "")
	ctx, cancel := context.WithCancel(m.ctx)
	defer cancel()
	// One is being written, and two wait.
	const writers = 4
	data, results := make([]byte, wire.MaxProcessInput), make(chan error, writers)
	for range writers {
		go func() { results <- m.WriteToProcess(ctx, wire.ProcessInput{ProcessSelector: which}, data) }()
	}
	wantCode(t, <-results, "ENOBUFS")
	check(t, m.SignalProcess(m.ctx, which, "KILL"))
	for range writers - 1 {
		if err := <-results; errors.Is(err, context.DeadlineExceeded) {
			t.Error("a write outlasted the process")
		}
	}
}

func TestAKillSparesWhatHasSetItselfApart(t *testing.T) {
	m := newMachine(t)
	s, which := m.startProcess(sh(`setsid sh -c 'echo $$; exec sleep 1000' & sleep 1000`), "")
	daemon := strings.TrimSpace(m.readUntil(s, "\n"))
	defer kill(t, daemon)
	check(t, m.SignalProcess(m.ctx, which, "KILL"))
	want(t, alive(daemon), true)

	// Tests that run under nohup pass its indifference on.
	s, which = m.startProcess(wire.Command{Args: []string{"env", "--default-signal=HUP", "sh", "-mc", `sh -c 'echo $$; exec sleep 1000' & wait`}, TTY: true}, "")
	job := strings.TrimSpace(m.readUntil(s, "\n"))
	check(t, m.SignalProcess(m.ctx, which, "KILL"))
	m.eventually("the terminal's job is hung up on", func() bool { return !alive(job) })

	timed := sh("sleep 1000 | cat")
	timed.Timeout = 50 * time.Millisecond
	s, _ = m.startProcess(timed, "")
	want(t, m.wait(s), result{code: 128 + int(syscall.SIGKILL), timedOut: true})
}
