package service

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/wire"
)

const (
	patience = 2 * time.Minute
	// forever is a time to follow a service that no test waits out.
	forever = time.Hour
	testUID = 61001
)

// The reaper takes every child of the test's process, so no test may use os/exec.
var spawner = proc.NewSpawner(proc.NewReaper(), nil)

// guest is a supervisor of real processes, on a directory that is also their home.
type guest struct {
	*Supervisor
	t    *testing.T
	root string
}

func newGuest(t *testing.T, config Config) *guest {
	t.Parallel()
	root, err := os.MkdirTemp("", "roost-service-") // the user cannot enter t.TempDir
	check(t, err, os.Chown(root, testUID, testUID))
	user := account.User{Name: "tester", Home: root, Shell: "/bin/sh", UID: testUID, GID: testUID}
	config.Root, config.User = root, func() account.User { return user }
	config.Spawn = session.NewTable(session.Config{Spawner: spawner}).Spawn
	g := &guest{Supervisor: New(config), t: t, root: root}
	t.Cleanup(func() {
		g.Shutdown()
		check(t, os.RemoveAll(root))
	})
	return g
}

// reboot calls meanwhile while nothing runs.
func (g *guest) reboot(meanwhile func()) {
	g.Shutdown()
	meanwhile()
	g.Supervisor = New(g.config)
	g.Boot()
}

// idle is how a script ends that is to go on running, and to act on its traps.
const idle = "; while :; do sleep 600 & wait; done"

func sh(script string, needs ...string) wire.ServiceDefinition {
	return wire.ServiceDefinition{Cmd: "sh", Args: []string{"-c", script}, Needs: needs}
}

// put returns when the program has been started.
func (g *guest) put(name string, d wire.ServiceDefinition) []wire.ServiceEvent {
	g.t.Helper()
	return g.drain(g.Put(name, d, 0))
}

func (g *guest) drain(feed *Feed, err error) (events []wire.ServiceEvent) {
	g.t.Helper()
	check(g.t, err)
	defer feed.Close()
	ctx, cancel := context.WithTimeout(g.t.Context(), patience)
	defer cancel()
	for {
		batch, err := feed.Next(ctx)
		if errors.Is(err, io.EOF) {
			return events
		}
		check(g.t, err)
		if m, _ := wire.JSON(wire.KindItem, batch); len(m.Payload) > wire.MaxReply {
			g.t.Fatalf("a batch takes %d bytes, too many for a reply", len(m.Payload))
		}
		events = append(events, batch...)
	}
}

func (g *guest) logs(name string, lines int) string {
	g.t.Helper()
	return printed(g.drain(g.Logs(name, lines, 0)))
}

func (g *guest) state(name string) wire.ServiceState {
	g.t.Helper()
	s, err := g.Get(name)
	check(g.t, err)
	return s.State
}

func (g *guest) eventually(what string, done func() bool) {
	g.t.Helper()
	if !proc.Poll(patience/2, done) {
		g.t.Fatalf("gave up waiting until %s", what)
	}
}

func (g *guest) awaitStatus(name string, status wire.ServiceStatus) {
	g.t.Helper()
	g.eventually(name+" is "+string(status), func() bool { return g.state(name).Status == status })
}

// read is empty for a missing file.
func (g *guest) read(path string) string {
	data, _ := os.ReadFile(filepath.Join(g.root, path))
	return string(data)
}

func (g *guest) write(path, text string) {
	g.t.Helper()
	path = filepath.Join(g.root, path)
	check(g.t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}

// awaitLines returns a file's words once it has n lines.
func (g *guest) awaitLines(path string, n int) string {
	g.t.Helper()
	g.eventually(path+" is written", func() bool { return strings.Count(g.read(path), "\n") >= n })
	return strings.Join(strings.Fields(g.read(path)), " ")
}

func printed(events []wire.ServiceEvent) string {
	var text strings.Builder
	for _, e := range events {
		if e.Type == wire.ServiceEventStdout || e.Type == wire.ServiceEventStderr {
			text.WriteString(e.Data)
		}
	}
	return text.String()
}

// changes lists the types of the events that are not output.
func changes(events []wire.ServiceEvent) string {
	var types []string
	for _, e := range events {
		if e.Type != wire.ServiceEventStdout && e.Type != wire.ServiceEventStderr {
			types = append(types, string(e.Type))
		}
	}
	return strings.Join(types, " ")
}

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + pid + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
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
		t.Errorf("got %#.500v, want %#.500v", got, want)
	}
}

func wantError(t *testing.T, err error, code, text string) {
	t.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, text) {
		t.Errorf("got %#v, want %s with %q", err, code, text)
	}
}

func second[T any](_ T, err error) error { return err }
