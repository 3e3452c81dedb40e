package cli

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// detachKey is Ctrl-\, which a terminal in its usual mode turns into SIGQUIT.
const detachKey = 0x1c

// statusBrokenPipe is that of a program that SIGPIPE ended.
const statusBrokenPipe = 128 + 13

// follower joins this process's streams, signals and terminal to a command.
type follower struct {
	cmd     *cobra.Command
	machine *client.Machine
	remote  *client.Cmd
	// ready is closed once the terminal is set up. Until then nothing is read or
	// written, since only the server knows whether a session has a terminal.
	ready      chan struct{}
	raw        bool
	rows, cols int // as last sent
	// leaving is set once the detach key has been read.
	leaving bool
}

// follow runs or attaches to a command, and turns its end into roost's own.
func follow(cmd *cobra.Command, m *client.Machine, remote *client.Cmd) error {
	return newFollower(cmd, m, remote).follow()
}

// followShell is follow for a shell on a terminal, which ends when a file or a pipe does.
func followShell(cmd *cobra.Command, m *client.Machine, remote *client.Cmd) error {
	f := newFollower(cmd, m, remote)
	if !isTerminal(os.Stdin) {
		t := &typist{input: remote.Stdin, screen: remote.Stdout, printed: make(chan struct{}, 1), done: make(chan struct{})}
		defer close(t.done)
		remote.Stdin, remote.Stdout = t, t
	}
	return f.follow()
}

func newFollower(cmd *cobra.Command, m *client.Machine, remote *client.Cmd) *follower {
	f := &follower{cmd: cmd, machine: m, remote: remote, ready: make(chan struct{})}
	remote.Stdin = f
	remote.Stdout, remote.Stderr = gatedWriter{f.ready, os.Stdout}, gatedWriter{f.ready, os.Stderr}
	return f
}

func (f *follower) follow() error {
	if _, err := working("Waking "+f.machine.Name(), func() (any, error) { return nil, f.remote.Start() }); err != nil {
		return err
	}
	if dropped := f.remote.Dropped(); dropped > 0 {
		notef(f.cmd, "roost: the first %s of output were dropped, since the machine keeps only the latest", formatSize(dropped))
	}
	return f.outcome(f.run())
}

func (f *follower) run() error {
	// Asking for SIGPIPE turns it into an error from Write, so that the command is
	// ended too when what reads roost's output has gone.
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGPIPE)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	defer signal.Stop(signals)

	resized, stopWatching := watchSize()
	defer stopWatching()
	f.resize()
	if f.remote.HasTTY() && isTerminal(os.Stdin) {
		if restore, err := makeRaw(); err != nil {
			notef(f.cmd, "roost: keys will arrive a line at a time: %v", err)
		} else {
			f.raw = true
			defer restore()
		}
	}
	close(f.ready)

	ended := make(chan error, 1)
	go func() { ended <- f.remote.Wait() }()
	for {
		select {
		case err := <-ended:
			return err
		case <-resized:
			f.resize()
		case s := <-signals:
			f.relay(s)
		}
	}
}

// resize and relay ignore errors, which mean that the command has ended.
func (f *follower) resize() {
	if !f.remote.HasTTY() {
		return
	}
	if rows, cols := terminalSize(); rows > 0 && (rows != f.rows || cols != f.cols) {
		f.rows, f.cols = rows, cols
		_ = f.remote.Resize(rows, cols)
	}
}

func (f *follower) relay(s os.Signal) {
	switch {
	case s == syscall.SIGPIPE:
	case s == os.Interrupt:
		_ = f.remote.Signal("INT")
	case s == syscall.SIGQUIT, f.raw, s == syscall.SIGHUP && f.attached():
		// A shell on a terminal would ignore SIGTERM, and is worth keeping when a
		// window closes.
		_ = f.remote.Detach()
	case s == syscall.SIGHUP:
		_ = f.remote.Signal("HUP")
	default:
		_ = f.remote.Signal("TERM")
	}
}

// attached reports whether the command was started by someone else.
func (f *follower) attached() bool { return len(f.remote.Args) == 0 }

// Read supplies the command's input, and watches a raw terminal for the detach key.
func (f *follower) Read(p []byte) (int, error) {
	<-f.ready
	if !f.leaving {
		n, err := os.Stdin.Read(p)
		key := bytes.IndexByte(p[:n], detachKey)
		if !f.raw {
			return n, err
		}
		if err == nil && key < 0 {
			return n, nil
		}
		// A terminal that has gone away must not type Ctrl-D into the shell.
		f.leaving = true
		if key > 0 {
			return key, nil // what was typed before the key still goes out
		}
	}
	_ = f.remote.Detach()
	_ = f.remote.Wait()
	return 0, io.EOF
}

func (f *follower) outcome(err error) error {
	name, id := f.machine.Name(), f.remote.SessionID()
	exit, exited := errors.AsType[*client.ExitError](err)
	switch {
	case exited:
		if exit.TimedOut {
			f.noteTimeout()
		}
		return exitStatus(exit.Code)
	case errors.Is(err, syscall.EPIPE) && !errors.Is(err, client.ErrLost):
		return exitStatus(statusBrokenPipe)
	case !errors.Is(err, client.ErrDetached):
		return err
	case f.remote.HasTTY() || f.attached():
		notef(f.cmd, "\nDetached. To come back: roost attach %s %s", name, id)
		return nil
	default:
		// Status 0 would claim a success that nobody has seen.
		notef(f.cmd, "\nDetached. The command is killed in 10 seconds unless you come back: roost attach %s %s", name, id)
		return exitStatus(statusRoostFailed)
	}
}

func (f *follower) noteTimeout() {
	if f.remote.Timeout > 0 {
		notef(f.cmd, "roost: the command timed out after %s and was killed", f.remote.Timeout)
	} else {
		notef(f.cmd, "roost: the command timed out and was killed")
	}
}

// gatedWriter holds writes back until open is closed.
type gatedWriter struct {
	open <-chan struct{}
	w    io.Writer
}

func (g gatedWriter) Write(p []byte) (int, error) {
	<-g.open
	return g.w.Write(p)
}
