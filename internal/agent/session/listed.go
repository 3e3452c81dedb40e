package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

// StartProcess runs a command that is listed by its pid and its tag, and attaches to it.
func (t *Table) StartProcess(cmd wire.Command, tag string) (*Attachment, error) {
	if len(tag) > wire.MaxProcessTag {
		return nil, errno.New(unix.EINVAL, "a tag has at most %d bytes", wire.MaxProcessTag)
	}
	if cmd.User != "" {
		if _, err := t.config.Accounts.Lookup(cmd.User); err != nil {
			return nil, &wire.Error{Code: wire.CodeUnknownUser, Message: fmt.Sprintf("there is no user %.80q; add it with useradd, or name another", cmd.User)}
		}
	}
	listing := &wire.Process{Tag: tag, Args: abbreviate(cmd.Args), Env: abbreviate(cmd.Env), Dir: cmd.Dir}
	if cmd.Dir != "" && cmd.Dir != "~" && !strings.HasPrefix(cmd.Dir, "/") && !strings.HasPrefix(cmd.Dir, "~/") {
		cmd.Dir = "~/" + cmd.Dir
	}
	var a *Attachment
	_, err := t.start(cmd, listing, func(s *session) (err error) {
		if s.process == nil {
			return errno.New(unix.ENOEXEC, "%s", strings.TrimSpace(string(s.output.at(0).Payload)))
		}
		a, err = s.attach(wire.Attach{})
		return err
	})
	return a, err
}

// ListProcesses describes the listed commands that run, oldest first.
func (t *Table) ListProcesses() (running []wire.Process) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range t.sessions {
		if s.listing != nil && !s.hasEnded() {
			running = append(running, *s.listing)
		}
	}
	return running
}

func (s *session) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ended
}

// findProcess prefers one that runs, since pids and tags come back.
func (t *Table) findProcess(which wire.ProcessSelector) (found *session, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, s := range slices.Backward(t.sessions) {
		switch l := s.listing; {
		case l == nil || which.Tag != "" && l.Tag != which.Tag || which.Tag == "" && l.PID != which.PID:
		case !s.hasEnded():
			return s, nil
		case found == nil:
			found = s
		}
	}
	if found == nil {
		return nil, errNoProcess(which)
	}
	return found, nil
}

func errNoProcess(which wire.ProcessSelector) error {
	name := fmt.Sprintf("pid %d", which.PID)
	if which.Tag != "" {
		name = fmt.Sprintf("tag %.80q", which.Tag)
	}
	return &wire.Error{Code: wire.CodeNoSession, Message: "process with " + name + " not found; list the commands to see which run"}
}

// withProcess runs f under the mutex of a process that has not ended.
func (t *Table) withProcess(which wire.ProcessSelector, f func(*session) error) (*session, error) {
	s, err := t.findProcess(which)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		return nil, errNoProcess(which)
	}
	return s, f(s)
}

// JoinProcess attaches to a listed command. The output begins with what no client has had.
func (t *Table) JoinProcess(which wire.ProcessSelector) (*Attachment, error) {
	s, err := t.findProcess(which)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	offset := s.delivered
	for _, p := range s.places {
		if p.holder != nil {
			offset = max(offset, p.holder.sent)
		}
	}
	s.mu.Unlock()
	return s.attach(wire.Attach{Offset: &offset})
}

// SignalProcess signals a listed command's group, and after SIGKILL waits for its end.
func (t *Table) SignalProcess(ctx context.Context, req wire.ProcessSignal) error {
	signal, err := proc.ParseSignal(req.Signal)
	if err != nil {
		return err
	}
	s, err := t.withProcess(req.ProcessSelector, func(s *session) error {
		if signal != syscall.SIGKILL {
			return s.process.Signal(signal)
		}
		s.killGroupLocked()
		return nil
	})
	if err != nil || signal != syscall.SIGKILL {
		return err
	}
	select {
	case <-s.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// killGroupLocked spares what has set itself apart, such as a tmux server or a daemon. The
// jobs of a shell on a terminal have groups of their own, and are hung up on.
func (s *session) killGroupLocked() {
	_ = s.process.Signal(syscall.SIGKILL) // root's cannot be refused
	if !s.tty {
		return
	}
	s.killing.Go(func() {
		for _, pid := range s.process.Descendants() {
			if session, err := unix.Getsid(pid); err == nil && session == s.process.PID {
				_ = syscall.Kill(pid, syscall.SIGHUP) // it may have ended
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}
		}
	})
}

// ResizeProcess sets the size of a listed command's terminal.
func (t *Table) ResizeProcess(req wire.ProcessSize) error {
	_, err := t.withProcess(req.ProcessSelector, func(s *session) error {
		if !s.tty {
			return errno.New(unix.ENOTTY, "the process has no terminal to resize; start it with a pty")
		}
		return s.resizeLocked(req.Size)
	})
	return err
}
