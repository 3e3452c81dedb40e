package agent_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestResults(t *testing.T) {
	m := newMachine(t)
	check(t, os.WriteFile(m.home+"/plain", nil, 0o644), os.WriteFile(m.home+"/tool", []byte("#!/bin/sh\necho tool"), 0o755))
	for _, test := range []struct {
		cmd  wire.Command
		want result
	}{
		{sh("echo a; echo b >&2; exit 42"), result{stdout: "a\n", stderr: "b\n", code: 42}},
		{sh("exit 255"), result{code: 255}},
		{sh("kill -TERM $$"), result{code: 143}},
		{sh("cat; echo a >/dev/stdout; echo b >/dev/stderr"), result{stdout: "a\n", stderr: "b\n"}},
		{sh("id -u; id -G; pwd"), result{stdout: "61001\n61001 61002\n" + m.home + "\n"}},
		{wire.Command{Args: []string{"printf", "\xff"}}, result{stdout: "\xff"}},
		{wire.Command{Path: "sh", Args: []string{"name", "-c", "echo $0"}}, result{stdout: "name\n"}},
		{wire.Command{Path: "tool", Env: []string{"PATH=" + m.home}}, result{stdout: "tool\n"}},
		{wire.Command{Path: "tool"}, result{stderr: "tool: command not found\n", code: 127}},
		{wire.Command{Path: "./plain"}, result{stderr: "./plain: cannot execute: permission denied\n", code: 126}},
	} {
		want(t, m.run(test.cmd), test.want)
	}
}

func TestBadCommands(t *testing.T) {
	m := newMachine(t)
	check(t, os.Mkdir(m.home+"/private", 0o700))
	for code, cmd := range map[string]wire.Command{
		"ENOENT": {Path: "true", Dir: "missing"},
		"EACCES": {Path: "true", Dir: "private"},
		"EINVAL": {Path: "true", Env: []string{"NOVALUE"}},
		"E2BIG":  {Path: strings.Repeat("x", wire.MaxRequest)},
	} {
		wantCode(t, second(m.Start(m.ctx, cmd, wire.Attach{Client: "same"})), code)
	}
	wantCode(t, second(m.Attach(m.ctx, "9", wire.Attach{})), wire.CodeNoSession)
	wantCode(t, m.Signal(m.ctx, "9", "LOUD"), "EINVAL")
}

func TestEnvironmentLayers(t *testing.T) {
	m := newMachine(t)
	for range 2 {
		check(t, second(m.Prepare(m.ctx, wire.Prepare{BootID: "one", Env: []string{"B=machine", "C=machine"}})))
	}
	want(t, m.system.identities.Load(), 1)
	cmd := sh("echo $USER $A $B $C")
	cmd.Env = []string{"C=command"}
	want(t, m.run(cmd).stdout, "tester system machine command\n")
}

func TestManyCommandsAtOnce(t *testing.T) {
	m := newMachine(t)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() {
			for range 25 {
				s, err := m.Start(m.ctx, wire.Command{Args: []string{"echo", "ok"}}, wire.Attach{})
				if err != nil {
					t.Error(err)
					return
				}
				if got, err := m.collect(s); err != nil || got != (result{stdout: "ok\n"}) {
					t.Errorf("got %+v, %v", got, err)
				}
			}
		})
	}
	wg.Wait()
	m.eventually("old sessions are forgotten", func() bool {
		sessions, err := m.Sessions(m.ctx)
		return err == nil && len(sessions) < 200
	})
}

func TestBytesSurviveBreaks(t *testing.T) {
	m := newMachine(t)
	data := randomBytes(6 << 20)
	s := m.start(wire.Command{Path: "cat", Stdin: true}, "")
	go func() {
		for i := 0; i < len(data); i += 1 << 20 {
			_, _ = s.Write(data[i : i+1<<20])
			m.cut()
		}
		_ = s.CloseStdin()
	}()
	want(t, m.wait(s), result{stdout: string(data)})
}

func TestBackgroundChildLivesOn(t *testing.T) {
	m := newMachine(t)
	got := m.run(sh("mkfifo go; (read x <go; head -c 200000 /dev/zero && touch wrote; exec sleep 300) & echo $!"))
	defer kill(t, strings.TrimSpace(got.stdout))
	m.run(sh("echo >go"))
	m.eventually("the child has written", func() bool { return second(os.Stat(m.home+"/wrote")) == nil })
}

func TestKillLeavesNoDescendant(t *testing.T) {
	m := newMachine(t)
	s := m.start(sh(`trap "" TERM; setsid sleep 300 & a=$!; b=$(sleep 300 >/dev/null & echo $!); echo $a $b; wait`), "")
	pids := strings.Fields(m.readUntil(s, "\n"))
	got, err := m.Kill(m.ctx, s.Info().ID, "sigterm", 50*time.Millisecond)
	check(t, err)
	want(t, got, wire.KillResult{PID: s.Info().PID, ExitCode: 137, Forced: true})
	want(t, alive(pids[0]) || alive(pids[1]), false)
	wantCode(t, second(m.Kill(m.ctx, s.Info().ID, "9", 0)), wire.CodeExited)
}

func TestTimeout(t *testing.T) {
	m := newMachine(t)
	cmd := sh("sleep 300 & echo $!; wait")
	cmd.Timeout = time.Second
	got := m.run(cmd)
	want(t, got, result{stdout: got.stdout, code: 137, timedOut: true})
	want(t, got.stdout != "" && alive(strings.TrimSpace(got.stdout)), false)
}

func TestSignalOvertakesUnreadInput(t *testing.T) {
	m := newMachine(t)
	s := m.start(wire.Command{Args: []string{"sleep", "300"}, Stdin: true}, "")
	check(t, second(s.Write(make([]byte, wire.InputWindow))), s.Signal("USR1"))
	want(t, m.wait(s).code, 138)
}

func TestTerminal(t *testing.T) {
	m := newMachine(t)
	cmd := sh("stty size >/dev/tty; read x; stty size >$(tty); cat; echo done; exec sleep 300")
	cmd.TTY = true
	s := m.start(cmd, "")
	m.readUntil(s, "24 80")
	check(t, s.Resize(50, 120), second(s.Write([]byte("\nunfinished"))), s.CloseStdin())
	if out := m.readUntil(s, "done"); !strings.Contains(out, "50 120") {
		t.Errorf("got %q", out)
	}
	check(t, second(s.Write([]byte{3})))
	want(t, m.wait(s).code, 130)
}

func TestTerminalDeliversAllOutput(t *testing.T) {
	m := newMachine(t)
	want(t, len(m.run(wire.Command{Args: []string{"head", "-c", "300000", "/dev/zero"}, TTY: true}).stdout), 300000)
}
