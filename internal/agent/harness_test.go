package agent_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/agent"
	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

const (
	patience = 2 * time.Minute
	testUID  = 61001
)

// The reaper takes every child of the test's process, so no test may use os/exec.
var spawner = proc.NewSpawner(proc.NewReaper(), nil)

// system stands in for the guest, so that the host's own is left alone.
type system struct{ identities atomic.Int32 }

func (*system) SetClock(time.Time) error       { return nil }
func (*system) Limit(int64, int) error         { return nil }
func (*system) Confine(wire.Confinement) error { return nil }
func (*system) GrowDisk(int64) error           { return nil }
func (*system) Sync()                          {}
func (*system) Shutdown()                      {}

func (s *system) Become(p wire.Prepare) ([]string, error) {
	s.identities.Add(1)
	return s.Trust(p), nil
}

func (*system) Trust(wire.Prepare) []string { return []string{"A=system", "B=system", "C=system"} }

// machine is an agent in this process, and a client of it.
type machine struct {
	*guest.Client
	t      *testing.T
	ctx    context.Context
	home   string
	system system
	server *agent.Server

	serving sync.WaitGroup
	conn    atomic.Pointer[net.Conn]
}

func newMachine(t *testing.T) *machine { return newMachineWithGrace(t, time.Hour) }

func newMachineWithGrace(t *testing.T, grace time.Duration) *machine {
	t.Parallel()
	home, err := os.MkdirTemp("", "roost-agent-") // the user cannot enter t.TempDir
	check(t, err, os.Chown(home, testUID, testUID))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	m := &machine{t: t, ctx: ctx, home: home}
	user := account.User{Name: "tester", Home: home, Shell: "/bin/sh", UID: testUID, GID: testUID, Groups: []uint32{testUID, 61002}}
	m.server = agent.NewServer(agent.Config{
		System: &m.system, Spawner: spawner, ReturnGrace: grace, User: func() account.User { return user },
		Root: t.TempDir(),
	})
	m.connect()
	t.Cleanup(func() {
		defer cancel()
		sessions, err := m.Sessions(ctx)
		for _, s := range sessions {
			_, _ = m.Kill(ctx, s.ID, "KILL", 0) // most have ended
		}
		m.disconnect()
		check(t, err, m.server.Close(), os.RemoveAll(home))
	})
	return m
}

// connect does what a new server process does.
func (m *machine) connect() {
	m.Client = guest.New(func(context.Context) (net.Conn, error) {
		m.serving.Wait()
		ours, theirs := net.Pipe()
		m.serving.Go(func() { _ = m.server.Serve(theirs) })
		m.conn.Store(&ours)
		return ours, nil
	})
}

func (m *machine) disconnect() {
	m.Close()
	m.serving.Wait()
}

// cut breaks the connection, as a snapshot does.
func (m *machine) cut() { (*m.conn.Load()).Close() }

func sh(script string) wire.Command { return wire.Command{Args: []string{"sh", "-c", script}} }

func (m *machine) start(cmd wire.Command, client string) *guest.Session {
	m.t.Helper()
	s, err := m.Start(m.ctx, cmd, wire.Attach{Client: client})
	check(m.t, err)
	m.t.Cleanup(func() { s.Close() })
	return s
}

type result struct {
	stdout, stderr string
	code           int
	timedOut       bool
}

func (m *machine) collect(s *guest.Session) (result, error) {
	defer s.Close()
	var stdout, stderr strings.Builder
	streams := map[guest.Kind]io.Writer{guest.Stdout: &stdout, guest.Stderr: &stderr}
	for {
		event, err := s.Next(m.ctx)
		if err != nil || event.Kind == guest.Exit {
			return result{stdout.String(), stderr.String(), event.ExitCode, event.TimedOut}, err
		}
		if w := streams[event.Kind]; w != nil {
			_, _ = w.Write(event.Data)
			_ = s.Ack(event.Offset) // Next reports a lost link
		}
	}
}

func (m *machine) wait(s *guest.Session) result {
	m.t.Helper()
	r, err := m.collect(s)
	check(m.t, err)
	return r
}

func (m *machine) run(cmd wire.Command) result {
	m.t.Helper()
	return m.wait(m.start(cmd, ""))
}

// readUntil returns the output up to the event that completes text.
func (m *machine) readUntil(s *guest.Session, text string) (out string) {
	m.t.Helper()
	for !strings.Contains(out, text) {
		event, err := s.Next(m.ctx)
		if err != nil {
			m.t.Fatalf("waiting for %q after %q: %v", text, out, err)
		}
		out += string(event.Data)
	}
	return out
}

func (m *machine) info(id string) wire.SessionInfo {
	m.t.Helper()
	sessions, err := m.Sessions(m.ctx)
	check(m.t, err)
	for _, s := range sessions {
		if s.ID == id {
			return s
		}
	}
	m.t.Fatalf("no session %s", id)
	return wire.SessionInfo{}
}

func (m *machine) eventually(what string, done func() bool) {
	m.t.Helper()
	if !proc.Poll(patience/2, done) {
		m.t.Fatalf("gave up waiting until %s", what)
	}
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func kill(t *testing.T, pid string) {
	n, err := strconv.Atoi(pid)
	check(t, err)
	check(t, syscall.Kill(n, syscall.SIGKILL))
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %.500q, want %.500q", fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != code {
		t.Errorf("got %#v, want code %s", err, code)
	}
}

func second[T any](_ T, err error) error { return err }
