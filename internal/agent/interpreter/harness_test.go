package interpreter

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/agent/session"
	"github.com/roostvm/roost/internal/wire"
)

const testUID = 61003

// The reaper takes every child of the test's process, so no test may use os/exec.
var spawner = proc.NewSpawner(proc.NewReaper(), nil)

// A descriptor that the test has inherited would pass for one that a kernel leaks.
var _ = unix.CloseRange(3, math.MaxInt32, unix.CLOSE_RANGE_CLOEXEC)

// bench is an interpreter whose kernels are this host's Node and Bash, run by a user of no rights.
type bench struct {
	*Interpreter
	t        *testing.T
	home     string
	sessions *session.Table
}

func newBench(t *testing.T, grace time.Duration) *bench {
	t.Parallel()
	home, err := os.MkdirTemp("", "roost-") // the user cannot enter t.TempDir
	check(t, err, os.Chown(home, testUID, testUID))
	user := account.User{Name: "tester", Home: home, Shell: "/bin/sh", UID: testUID, GID: testUID}
	b := &bench{t: t, home: home, sessions: session.NewTable(session.Config{Spawner: spawner, User: func() account.User { return user }})}
	b.Interpreter = New(Config{Root: home, Commands: b.sessions, Grace: grace})
	b.arrive(true, "MACHINE=first")
	t.Cleanup(func() {
		b.Stop()
		gone := func() bool {
			left, _ := os.ReadDir(home + "/run/roost/kernels")
			return len(left) == 0
		}
		if !proc.Poll(time.Minute, gone) {
			t.Error("a kernel's files are left")
		}
		check(t, os.RemoveAll(home))
	})
	return b
}

func (b *bench) arrive(copied bool, env ...string) {
	b.sessions.SetDefaults(session.Defaults{Env: append(env, "LANG=C.UTF-8", "PATH="+os.Getenv("PATH"))})
	b.Arrive(wire.Confinement{}, copied)
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// outcome is a Sink that adds up a cell's events.
type outcome struct {
	stdout, stderr, text string
	count                int
	failure              wire.CellError
	// heard, if set, is called with each piece of stdout.
	heard func()
	long  []byte
}

func (o *outcome) Flush() error { return nil }

func (o *outcome) Queue(m wire.Message) error {
	if m.Kind == wire.KindReply {
		return nil
	}
	if o.long = append(o.long, m.Payload...); m.Kind == wire.KindData {
		return nil
	}
	var e wire.CellEvent
	m.Payload, o.long = o.long, nil
	err := m.Decode(&e)
	switch e.Type {
	case wire.CellStarted:
		o.count = e.Count
	case wire.CellStdout:
		if o.stdout += e.Text; o.heard != nil {
			o.heard()
		}
	case wire.CellStderr:
		o.stderr += e.Text
	case wire.CellResult:
		o.text = e.Result.Text
	case wire.CellFailed:
		o.failure = *e.Error
	}
	return err
}

func (b *bench) run(language, code string, env ...string) *outcome {
	b.t.Helper()
	var o outcome
	check(b.t, b.Execute(b.t.Context(), wire.Execute{Language: language, Code: code, Env: env}, &o))
	return &o
}

// want checks a cell's stdout, followed by its result, followed by its error as "!NAME: VALUE".
func (b *bench) want(language, code, want string, env ...string) *outcome {
	b.t.Helper()
	o := b.run(language, code, env...)
	got := o.stdout + o.text
	if o.failure.Name != "" {
		got += "!" + o.failure.Name + ": " + o.failure.Value
	}
	if prefix, open := strings.CutSuffix(want, "…"); got != want && (!open || !strings.HasPrefix(got, prefix)) {
		b.t.Errorf("%.200s\n got %.300q\nwant %.300q\nstderr %.300q", code, got, want, o.stderr)
	}
	return o
}

// abandon runs a cell, and leaves as soon as that has printed.
func (b *bench) abandon(language, code string) {
	b.t.Helper()
	ctx, leave := context.WithCancel(b.t.Context())
	defer leave()
	check(b.t, b.Execute(ctx, wire.Execute{Language: language, Code: code}, &outcome{heard: leave}))
}

// begin returns once a cell has printed, with a function that waits for its end.
func (b *bench) begin(cell wire.Execute) func() *outcome {
	printed, done := make(chan struct{}, 1), make(chan error)
	o := &outcome{heard: func() {
		select {
		case printed <- struct{}{}:
		default:
		}
	}}
	go func() { done <- b.Execute(b.t.Context(), cell, o) }()
	<-printed
	return func() *outcome {
		check(b.t, <-done)
		return o
	}
}

func wantCode(t *testing.T, err error, code, text string) {
	t.Helper()
	if e, ok := errors.AsType[*wire.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, text) {
		t.Errorf("got %#v, want %s with %q", err, code, text)
	}
}
