package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// stderrKept bounds what [Cmd.Output] keeps of a command's standard error.
const stderrKept = 64 << 10

var (
	errNotStarted     = errors.New("the command has not been started")
	errAlreadyStarted = errors.New("the command has already been started")
)

// Cmd is a command in a machine, in the manner of [os/exec.Cmd]. Set its fields,
// then call one of Run, Output, CombinedOutput, Start and StartDetached.
//
// If the connection breaks, as when the server restarts, the Cmd resumes it:
// neither input nor output is lost or repeated, and the command is never started
// a second time. If that fails, Wait returns an error that matches [ErrLost].
//
// Once Start has returned, Signal, Resize and Detach may be called from any
// goroutine.
type Cmd struct {
	// Args holds the program, which is looked up in the machine's PATH, and its
	// arguments. No shell is involved.
	Args []string
	// Path, unless empty, is the program, and Args[0] only its name.
	Path string
	// Env holds KEY=VALUE pairs to add to the machine's environment.
	Env []string
	// Dir is the working directory. The default is the image's WORKDIR, or else
	// the home directory.
	Dir string
	// User is "user[:group]", by name or number, in place of the machine's own.
	User string

	// Stdin is read until it ends or the command does. Wait does not wait for a
	// Read that is blocked. If Stdin is nil, the command's input is empty.
	Stdin io.Reader
	// Interactive gives a command without Stdin an input that [Cmd.Send] feeds.
	Interactive bool
	// Stdout and Stderr receive the output, one Write at a time. A slow writer
	// slows the command down, and a nil one discards.
	Stdout, Stderr io.Writer
	// Log also keeps long output in files in the machine, which [Cmd.Joined] names.
	Log bool

	// TTY runs the command on a terminal, whose output all goes to Stdout. The
	// end of Stdin types the end-of-file character.
	TTY bool
	// Rows and Cols are the terminal's first size. The default is 24 by 80.
	Rows, Cols int

	// Timeout, unless 0, kills the command and its descendants after that long.
	// The machine enforces it, whether or not anyone is attached.
	Timeout time.Duration
	// Detachable lets the command run on without a client, as one with a
	// terminal always does. Otherwise it is killed 10 seconds after the last
	// client has left.
	Detachable bool

	ctx      context.Context
	machine  *Machine
	shell    bool   // made by Shell
	existing bool   // made by Attach
	id       string // of the session to attach to
	offset   int64  // to attach at
	pipes    []*io.PipeWriter
	stdin    *io.PipeReader
	stream   *stream
}

// Command prepares a program to run in the machine, as the image's user. If ctx
// ends first, the command and its descendants are killed.
func (m *Machine) Command(ctx context.Context, program string, args ...string) *Cmd {
	return &Cmd{Args: append([]string{program}, args...), ctx: ctx, machine: m}
}

// Shell is [Machine.Command] for bash, or for sh in a machine that has no bash.
func (m *Machine) Shell(ctx context.Context, args ...string) *Cmd {
	c := m.Command(ctx, "bash", args...)
	c.shell = true
	return c
}

// Attach prepares to follow a command that was started earlier, from the oldest
// output that the machine has kept. Only the fields Stdin, Interactive, Stdout and
// Stderr apply. If ctx ends first, the Cmd detaches.
func (m *Machine) Attach(ctx context.Context, id string) *Cmd {
	return &Cmd{ctx: ctx, machine: m, existing: true, id: id}
}

func (c *Cmd) query() url.Values {
	query := url.Values{"cmd": c.Args, "env": c.Env}
	if c.Path != "" {
		query.Set("path", c.Path)
	}
	if c.Log {
		query.Set("log", "true")
	}
	if c.Dir != "" {
		query.Set("dir", c.Dir)
	}
	if c.User != "" {
		query.Set("user", c.User)
	}
	if c.shell {
		query.Set("shell", "true")
	}
	if c.TTY {
		query.Set("tty", "true")
	}
	if c.Rows != 0 {
		query.Set("rows", strconv.Itoa(c.Rows))
	}
	if c.Cols != 0 {
		query.Set("cols", strconv.Itoa(c.Cols))
	}
	if c.Timeout != 0 {
		query.Set("timeout", c.Timeout.String())
	}
	if c.Detachable {
		query.Set("detachable", "true")
	}
	return query
}

// Start returns once the command runs, or is attached to. Call Wait after it.
func (c *Cmd) Start() error {
	if c.stream != nil {
		return errAlreadyStarted
	}
	path, query := c.machine.path("/exec"), c.query()
	if c.existing {
		path, query = c.machine.sessionPath(c.id), url.Values{}
	}
	if c.offset != 0 {
		query.Set("offset", strconv.FormatInt(c.offset, 10))
	}
	s := newStream(c)
	conn, info, err := s.dial(c.ctx, path, query)
	if err != nil {
		c.closePipes(err)
		return err
	}
	c.stream = s
	s.start(conn, info)
	return nil
}

// StartDetached starts the command with no client attached. It runs until it
// ends or its Timeout passes, and [Machine.Attach] gets its output and status.
func (c *Cmd) StartDetached() (Session, error) {
	if c.stream != nil || c.existing {
		return Session{}, errAlreadyStarted
	}
	query := c.query()
	query.Set("detach", "true")
	return fetch[Session](c.ctx, c.machine.client, request{method: http.MethodPost, path: c.machine.path("/exec"), query: query})
}

// Wait returns once the command has ended and its output is written: nil for
// status 0, an [*ExitError] for another, and any other error if the status is
// unknown or the input or output failed.
func (c *Cmd) Wait() error {
	if c.stream == nil {
		return errNotStarted
	}
	<-c.stream.done
	return c.stream.err
}

// Run starts the command and waits for it.
func (c *Cmd) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the command and returns its standard output. If Stderr is nil, an
// [*ExitError] holds the end of the standard error.
func (c *Cmd) Output() ([]byte, error) {
	if c.Stdout != nil {
		return nil, errors.New("the command's Stdout is already set")
	}
	var stdout bytes.Buffer
	var stderr tail
	c.Stdout = &stdout
	if c.Stderr == nil {
		c.Stderr = &stderr
	}
	err := c.Run()
	if exit, ok := errors.AsType[*ExitError](err); ok {
		exit.Stderr = stderr
	}
	return stdout.Bytes(), err
}

// CombinedOutput runs the command and returns its standard output and standard
// error together.
func (c *Cmd) CombinedOutput() ([]byte, error) {
	if c.Stdout != nil || c.Stderr != nil {
		return nil, errors.New("the command's Stdout or Stderr is already set")
	}
	var output bytes.Buffer
	c.Stdout, c.Stderr = &output, &output
	err := c.Run()
	return output.Bytes(), err
}

// StdinPipe returns a pipe to the command's input. Closing it ends the input.
func (c *Cmd) StdinPipe() (io.WriteCloser, error) {
	if c.Stdin != nil || c.stream != nil {
		return nil, errors.New("the command has started or its Stdin is already set")
	}
	r, w := io.Pipe()
	c.Stdin, c.stdin = r, r
	return w, nil
}

// StdoutPipe returns a pipe from the command's standard output. It has no
// buffer: read it to its end, or close it, before calling Wait.
func (c *Cmd) StdoutPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stdout) }

// StderrPipe is like StdoutPipe, for the standard error.
func (c *Cmd) StderrPipe() (io.ReadCloser, error) { return c.outputPipe(&c.Stderr) }

func (c *Cmd) outputPipe(field *io.Writer) (io.ReadCloser, error) {
	if *field != nil || c.stream != nil {
		return nil, errors.New("the command has started or that output is already set")
	}
	r, w := io.Pipe()
	*field = w
	c.pipes = append(c.pipes, w)
	return r, nil
}

// closePipes ends the output pipes with err, or with io.EOF if err is nil.
func (c *Cmd) closePipes(err error) {
	for _, w := range c.pipes {
		w.CloseWithError(err)
	}
	if c.stdin != nil {
		c.stdin.Close()
	}
}

// SessionID names the command for [Machine.Attach] and [Machine.Kill]. It is
// empty before Start.
func (c *Cmd) SessionID() string {
	if c.stream == nil {
		return ""
	}
	return c.stream.first.SessionID
}

// HasTTY reports whether the command runs on a terminal. For a Cmd from
// [Machine.Attach], that is known once Start has returned.
func (c *Cmd) HasTTY() bool {
	if c.stream == nil {
		return c.TTY
	}
	return c.stream.first.TTY
}

// Dropped returns how many bytes of earlier output the machine no longer had
// when the Cmd attached.
func (c *Cmd) Dropped() int64 {
	if c.stream == nil {
		return 0
	}
	return c.stream.first.Dropped
}

// Signal sends a signal, such as "INT" or "SIGTERM", to the command's process
// group. While the connection is broken, the signal waits for the next one.
func (c *Cmd) Signal(signal string) error {
	if c.stream == nil {
		return errNotStarted
	}
	return c.stream.outbox.signal(signal)
}

// Resize changes the size of the command's terminal.
func (c *Cmd) Resize(rows, cols int) error {
	if c.stream == nil {
		return errNotStarted
	}
	return c.stream.outbox.resize(rows, cols)
}

// Detach leaves the command, and makes Wait return [ErrDetached]. See Detachable
// for what becomes of it.
func (c *Cmd) Detach() error {
	if c.stream == nil {
		return errNotStarted
	}
	c.stream.detach()
	return nil
}

// tail keeps the last stderrKept bytes written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-stderrKept):]
	return len(p), nil
}
