package ssh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// leavingPause tells the end of a client's input from the client's leaving, which reads
// the same and must wake nothing.
const leavingPause = 250 * time.Millisecond

// runInMachine runs the session's program, and tells the client how it ended.
func (s *session) runInMachine(ctx context.Context, j job) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(errClientGone)
	t := s.auditJob(j)
	exit, err := s.runLogin(ctx, cancel, j, t)
	if err != nil {
		s.fail(t.end(ctx, err))
		return
	}
	t.Note("exit_code", strconv.Itoa(exit.ExitCode))
	t.end(ctx, nil)
	if name := unix.SignalName(syscall.Signal(exit.Signal)); name != "" {
		s.finish("exit-signal", struct {
			Name              string
			CoreDumped        bool
			Message, Language string
		}{Name: strings.TrimPrefix(name, "SIG")})
	} else {
		s.exit(exit.ExitCode)
	}
}

func (s *session) auditJob(j job) *trail {
	if j.sftp {
		return s.audit(opTransfer, "sftp", nil)
	}
	detail := journal.Detail{}
	if s.terminal != nil {
		detail["tty"] = "true"
	}
	if s.wantsAgent {
		detail["agent_forwarding"] = "true"
	}
	if s.Arguments && !j.shell {
		detail["arguments"] = argumentsOf(j.line)
	}
	return s.audit(opRun, journal.ProgramOf(j.line), detail)
}

// login is a program that a client follows, and the hold on its machine.
type login struct {
	guest.Login
	lease *machine.Lease
}

func (s *session) runLogin(ctx context.Context, cancel context.CancelCauseFunc, j job, t *trail) (guest.Event, error) {
	lease, err := s.Machines.Use(ctx, s.machine.Ref())
	if err != nil {
		return guest.Event{}, err
	}
	defer lease.Release()
	program, err := s.startLogin(ctx, lease, j)
	if err != nil {
		return guest.Event{}, err
	}
	lease.Attach()
	t.Start()
	leave := func() {
		_ = program.Close() // cannot fail
		lease.Release()
	}
	defer leave()
	// A write to a client that does not read outlasts ctx.
	defer context.AfterFunc(ctx, leave)()
	defer context.AfterFunc(s.stdoutRead, func() { _ = program.CloseStdout() })() // relay reports a lost link

	l := login{program, lease}
	s.work.Go(func() {
		if err := l.feed(ctx, s.channel, s.terminal != nil && !j.sftp); err != nil {
			cancel(err)
		}
	})
	s.work.Go(func() {
		if err := l.obey(ctx, s); err != nil {
			cancel(err)
		}
	})
	return l.relay(ctx, s.channel, s.stderr)
}

func (s *session) startLogin(ctx context.Context, lease *machine.Lease, j job) (guest.Login, error) {
	starting, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	client, server := addressOf(s.line.RemoteAddr()), addressOf(s.line.LocalAddr())
	cmd := wire.Command{
		Args: []string{"bash", "-c", j.line}, Shell: true, Dir: "~", Stdin: true, Login: &wire.Login{SFTP: j.sftp},
		Env: append(slices.Clone(s.env),
			fmt.Sprintf("SSH_CLIENT=%s %d %d", client.Addr(), client.Port(), server.Port()),
			fmt.Sprintf("SSH_CONNECTION=%s %d %s %d", client.Addr(), client.Port(), server.Addr(), server.Port())),
	}
	if j.shell {
		cmd.Args = []string{"bash", "--login"}
	}
	if t := s.terminal; t != nil && !j.sftp {
		cmd.TTY, cmd.Rows, cmd.Cols, cmd.Login.Modes = true, t.Size.Rows, t.Size.Cols, s.modes
		cmd.Env = append(cmd.Env, "TERM="+cmp.Or(t.Term, "dumb"))
	}
	if s.wantsAgent {
		if path, err := s.agentSocket(starting, lease); err == nil {
			cmd.Env = append(cmd.Env, "SSH_AUTH_SOCK="+path)
		} else if starting.Err() == nil {
			s.tell("the agent is not forwarded: " + s.explain(ctx, err).message)
		}
	}
	return lease.Guest().Login(starting, cmd)
}

// relay passes the output on, and returns the exit.
func (l login) relay(ctx context.Context, stdout, stderr io.Writer) (guest.Event, error) {
	for {
		event, err := l.Next(ctx)
		if err != nil || event.Kind == guest.Exit {
			return event, err
		}
		if len(event.Data) == 0 {
			continue
		}
		to := stdout
		if event.Kind == guest.Stderr {
			to = stderr
		}
		if _, err := to.Write(event.Data); err != nil {
			return event, errClientGone
		}
		_ = l.Ack(event.Offset) // Next reports a lost link
	}
}

// wake ends a sleep that a user has asked for under the program. Only input and signals do.
func (l login) wake(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil
	}
	return l.lease.Wake(ctx)
}

// feed passes the input on. It fails only if the machine cannot be woken: relay reports
// the rest, after the output that has come.
func (l login) feed(ctx context.Context, stdin io.Reader, terminal bool) error {
	buf := make([]byte, wire.MaxChunk)
	for {
		n, err := stdin.Read(buf)
		if n > 0 {
			if err := l.wake(ctx); err != nil {
				return unlessLost(err)
			}
			if _, err := l.Write(buf[:n]); err != nil {
				return nil //nolint:nilerr // relay reports it
			}
		}
		if err != nil {
			break
		}
	}
	// As under sshd, a terminal's input has no end.
	if terminal || l.CloseStdin() != nil {
		return nil //nolint:nilerr // relay reports it
	}
	select {
	case <-time.After(leavingPause):
	case <-ctx.Done():
	}
	return unlessLost(l.wake(ctx))
}

func unlessLost(err error) error {
	if errors.Is(err, guest.ErrLost) {
		return nil
	}
	return err
}

// obey passes the client's requests on until ctx ends. It fails as feed does.
func (l login) obey(ctx context.Context, s *session) error {
	for {
		select {
		case size := <-s.resizes:
			_ = l.Resize(size.Rows, size.Cols)
		case name := <-s.signals:
			if err := l.wake(ctx); err != nil {
				return unlessLost(err)
			}
			_ = l.Signal(name)
		case <-ctx.Done():
			return nil
		}
	}
}
