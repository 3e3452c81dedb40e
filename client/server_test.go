//go:build linux

package client_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/roosttest"
)

type fixture struct {
	*testing.T
	server *roosttest.Server
	box    *client.Machine
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, server: roosttest.Start(t, roosttest.Options{})}
	f.box = f.create("box")
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) create(name string) *client.Machine {
	f.Helper()
	_, err := f.server.Client.CreateMachine(f.Context(), name, client.MachineOptions{})
	f.must(err)
	return f.server.Client.Machine(name)
}

func (f fixture) sh(m *client.Machine, script string) *client.Cmd {
	return m.Command(f.Context(), "sh", "-c", script)
}

// started starts cmd and waits for its first line.
func (f fixture) started(cmd *client.Cmd) *bufio.Reader {
	f.Helper()
	stdout, err := cmd.StdoutPipe()
	f.must(err)
	f.must(cmd.Start())
	r := bufio.NewReader(stdout)
	_, err = r.ReadString('\n')
	f.must(err)
	return r
}

func (f fixture) wantExit(err error, code int) (stderr string) {
	f.Helper()
	exit, ok := errors.AsType[*client.ExitError](err)
	if !ok || exit.Code != code {
		f.Fatalf("got %v, want exit status %d", err, code)
	}
	return string(exit.Stderr)
}

func (f fixture) wantIs(err error, kinds ...error) {
	f.Helper()
	for _, kind := range kinds {
		if !errors.Is(err, kind) {
			f.Errorf("got %v, want an error that matches %q", err, kind)
		}
	}
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // cannot fail
	return data
}

func TestAgainstAServer(t *testing.T) {
	shared := newFixture(t)
	for name, test := range map[string]func(fixture){
		"ErrorKinds":              testErrorKinds,
		"Files":                   testFiles,
		"OutputAndStatus":         testOutput,
		"WaitIgnoresBlockedStdin": testBlockedStdin,
		"FailingStreams":          testFailingStreams,
		"CancelKills":             testCancel,
		"DetachAndAttach":         testDetach,
		"BreaksLoseNothing":       testBreaks,
		"SignalWaitsForResume":    testSignalDuringBreak,
		"GivesUp":                 testGivesUp,
		"DestroyFailsAtOnce":      testDestroy,
		"NeverResumesAnother":     testNeverResumesAnother,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(fixture{T: t, server: shared.server, box: shared.box})
		})
	}
}

func testErrorKinds(f fixture) {
	c := f.server.Client
	_, err := c.CreateMachine(f.Context(), "box", client.MachineOptions{})
	f.wantIs(err, client.ErrConflict)
	_, err = c.CreateMachine(f.Context(), "No", client.MachineOptions{})
	f.wantIs(err, client.ErrInvalid)
	for _, name := range []string{"absent", "", "..", "box/checkpoints"} {
		_, err = c.Machine(name).Info(f.Context())
		f.wantIs(err, client.ErrNotFound)
		f.wantIs(f.sh(c.Machine(name), "true").Run(), client.ErrNotFound)
	}
	f.wantIs(f.box.Attach(f.Context(), "").Run(), client.ErrNotFound)
	stranger, err := client.New(f.server.URL, "wrong")
	f.must(err)
	f.wantIs(f.sh(stranger.Machine("box"), "true").Run(), client.ErrUnauthorized)
}

func testFiles(f fixture) {
	ctx, files := f.Context(), f.box.Files()
	f.must(files.WriteFile(ctx, "dir/a b&c", []byte("old"), 0o600))
	broken := io.MultiReader(bytes.NewReader(randomBytes(1<<20)), iotest.ErrReader(iotest.ErrTimeout))
	f.wantIs(files.Write(ctx, "dir/a b&c", broken, 0), iotest.ErrTimeout)
	stalled, feed := io.Pipe()
	defer feed.Close()
	interrupted, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_, _ = feed.Write([]byte("a part")) // returns once the upload is under way
	}()
	f.wantIs(files.Write(interrupted, "dir/a b&c", stalled, 0), context.Canceled)
	data, err := files.ReadFile(ctx, "dir/a b&c")
	f.must(err)
	info, err := files.Stat(ctx, "dir/a b&c")
	f.must(err)
	if string(data) != "old" || info.Mode != 0o600 || info.Path != "/home/sprite/dir/a b&c" {
		f.Errorf("got %.20q and %+v", data, info)
	}
	f.must(files.RemoveTree(ctx, "dir"))
	_, err = files.ReadDir(ctx, "dir")
	f.wantIs(err, fs.ErrNotExist, client.ErrNotFound)
	// The refusal comes long before the end of the upload.
	f.wantIs(files.WriteFile(ctx, "/etc/big", randomBytes(32<<20), 0), fs.ErrPermission)
	f.must(files.AsRoot().WriteFile(ctx, "/etc/small", nil, 0))
}

func testOutput(f fixture) {
	cmd := f.sh(f.box, `echo "$PWD $WORD"; echo oops >&2; exit 3`)
	cmd.Dir, cmd.Env = "/tmp", []string{"WORD=a=b;c"}
	out, err := cmd.Output()
	if stderr := f.wantExit(err, 3); string(out) != "/tmp a=b;c\n" || stderr != "oops\n" {
		f.Errorf("got %q and %q", out, stderr)
	}
	cmd = f.sh(f.box, "sleep 600")
	cmd.Timeout = time.Millisecond
	if exit, _ := errors.AsType[*client.ExitError](cmd.Run()); exit == nil || !exit.TimedOut {
		f.Errorf("a timeout gave %v", exit)
	}
}

func testBlockedStdin(f fixture) {
	cmd := f.sh(f.box, "true")
	stdin, err := cmd.StdinPipe()
	f.must(err)
	f.must(cmd.Run())
	_, err = stdin.Write([]byte("late"))
	f.wantIs(err, io.ErrClosedPipe)
}

func (f fixture) wantEnded(cmd *client.Cmd) {
	f.Helper()
	f.wantExit(f.box.Attach(f.Context(), cmd.SessionID()).Run(), 137)
}

func testFailingStreams(f fixture) {
	cmd := f.sh(f.box, "cat")
	cmd.Stdin = iotest.ErrReader(iotest.ErrTimeout)
	f.wantIs(cmd.Run(), iotest.ErrTimeout)

	cmd = f.sh(f.box, "yes")
	cmd.Detachable = true
	stdout, err := cmd.StdoutPipe()
	f.must(err)
	f.must(stdout.Close())
	f.wantIs(cmd.Run(), io.ErrClosedPipe)
	f.wantEnded(cmd)
}

func testCancel(f fixture) {
	ctx, cancel := context.WithCancel(f.Context())
	cmd := f.box.Command(ctx, "yes")
	cmd.Detachable = true // so that only the cancellation can end it
	f.started(cmd)
	cancel()
	f.wantIs(cmd.Wait(), context.Canceled)
	f.wantEnded(cmd)
}

func testDetach(f fixture) {
	cmd := f.sh(f.box, `echo first; read word; echo "got $word"; exit 5`)
	cmd.Detachable = true
	_, err := cmd.StdinPipe()
	f.must(err)
	f.started(cmd)
	f.must(cmd.Detach())
	f.wantIs(cmd.Wait(), client.ErrDetached)

	again := f.box.Attach(f.Context(), cmd.SessionID())
	again.Stdin = strings.NewReader("this\n")
	out, err := again.Output()
	if f.wantExit(err, 5); string(out) != "first\ngot this\n" {
		f.Errorf("got %q", out)
	}
	_, err = f.box.Kill(f.Context(), cmd.SessionID(), client.KillOptions{})
	f.wantIs(err, client.ErrGone)
}

func testBreaks(f fixture) {
	// Some connections break within the handshake, and the rest at odd offsets.
	p, c := f.throughProxy(func(n int64) int64 {
		if n%4 == 0 {
			return 100 + n
		}
		return 300_000 + 7919*n
	})
	input := randomBytes(8 << 20)
	cmd := f.sh(c.Machine("box"), "echo >>starts; cat; wc -l <starts")
	cmd.Stdin = bytes.NewReader(input)
	out, err := cmd.Output()
	f.must(err)
	if !bytes.Equal(out, slices.Concat(input, []byte("1\n"))) {
		f.Errorf("%d bytes came back changed, as %d that end in %q", len(input), len(out), out[max(0, len(out)-4):])
	}
	if n := p.connections.Load(); n < 10 {
		f.Errorf("the connection broke only %d times", n-1)
	}
}

func testSignalDuringBreak(f fixture) {
	p, c := f.throughProxy(unlimited)
	cmd := f.sh(c.Machine("box"), "echo ready; exec sleep 600")
	f.started(cmd)
	p.cut()
	f.eventually(func() bool { return p.refused.Load() > 0 })
	f.must(cmd.Signal("INT"))
	p.mend()
	f.wantExit(cmd.Wait(), 130)
}

func (f fixture) eventually(happened func() bool) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatal("gave up waiting")
		}
	}
}

func testGivesUp(f fixture) {
	p, c := f.throughProxy(unlimited, client.WithReconnectTimeout(100*time.Millisecond))
	cmd := f.sh(c.Machine("box"), "echo ready; sleep 600")
	stdout := f.started(cmd)
	p.cut()
	_, err := io.ReadAll(stdout)
	f.wantIs(err, client.ErrLost)
	f.wantIs(cmd.Wait(), client.ErrLost)
}

func testDestroy(f fixture) {
	m := f.create("doomed")
	_, c := f.throughProxy(unlimited, client.WithReconnectTimeout(time.Hour))
	cmd := f.sh(c.Machine("doomed"), "trap '' TERM HUP; echo ready; sleep 600")
	f.started(cmd)
	f.must(m.Destroy(f.Context()))
	f.wantIs(cmd.Wait(), client.ErrLost, client.ErrGone)
}

func testNeverResumesAnother(f fixture) {
	m := f.create("rebooted")
	p, c := f.throughProxy(unlimited, client.WithReconnectTimeout(time.Hour))
	const script = "echo ready; sleep 600"
	cmd := f.sh(c.Machine("rebooted"), script)
	f.started(cmd)
	p.cut()
	_, err := m.Restart(f.Context())
	f.must(err)
	other := f.sh(m, script)
	f.started(other)
	if other.SessionID() != cmd.SessionID() {
		f.Fatalf("the ids %s and %s do not collide, so this shows nothing", cmd.SessionID(), other.SessionID())
	}
	p.mend()
	f.wantIs(cmd.Wait(), client.ErrLost)
}

func TestServerRestartLosesNothing(t *testing.T) {
	f := newFixture(t)
	input := randomBytes(6 << 20)
	cmd := f.sh(f.box, "echo ready; cat")
	cmd.Stdin = bytes.NewReader(input)
	stdout := f.started(cmd)
	var got bytes.Buffer
	for _, end := range []func(){f.server.Kill, func() { f.must(f.server.Stop()) }} {
		_, err := io.CopyN(&got, stdout, 1<<20)
		f.must(err)
		end()
		f.server.Restart()
	}
	_, err := io.Copy(&got, stdout)
	f.must(errors.Join(err, cmd.Wait()))
	if !bytes.Equal(got.Bytes(), input) {
		t.Errorf("%d bytes came back changed, as %d", len(input), got.Len())
	}
}
