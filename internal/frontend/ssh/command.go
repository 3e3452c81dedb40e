package ssh

import (
	"context"
	"io"

	"github.com/roostvm/roost/internal/relay"
)

// Command is a session of the user name roost.
type Command struct {
	// Caller has any one of the key's principals, and its fingerprint as a detail.
	Caller relay.Caller
	// Holder is the same for all the keys of one user.
	Holder string
	// Line is empty if the client asked for a shell.
	Line string
	// Env holds the KEY=VALUE pairs that the client sent.
	Env []string
	// Bytes pass as they are, with a terminal too: nothing echoes, or adds a \r.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal is nil unless the client asked for one.
	Terminal *Terminal
	// Signals has names such as INT.
	Signals <-chan string
}

// Terminal is a client's terminal.
type Terminal struct {
	Term string
	// Size is the one at the start. Resizes holds the latest change that is yet to be read.
	Size    Size
	Resizes <-chan Size
}

// Size is a terminal's size. It is zero if the client does not know it.
type Size struct{ Rows, Cols uint16 }

// runCommand serves a session that is for no machine.
func (s *session) runCommand(ctx context.Context, j job) {
	if j.sftp || s.Commands == nil {
		s.fail("this needs a machine; connect as NAME@HOST")
		return
	}
	status := s.Commands(ctx, Command{
		Caller: s.caller, Holder: s.holder, Line: j.line, Env: s.env, Stdin: s.channel, Stdout: commandOutput{s}, Stderr: s.stderr,
		Terminal: s.terminal, Signals: s.signals,
	})
	if err := context.Cause(ctx); err != nil {
		s.fail(s.explain(ctx, err).message)
	} else {
		s.exit(status)
	}
}

// commandOutput fails as a pipe does once nobody reads it. The client would drop what
// comes, for ever.
type commandOutput struct{ s *session }

func (o commandOutput) Write(p []byte) (int, error) {
	if o.s.stdoutRead.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	return o.s.channel.Write(p)
}
