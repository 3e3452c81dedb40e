package session

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// These bound the input that waits for a listed command which does not read.
const (
	maxQueuedBytes  = 2 * wire.MaxProcessInput
	maxQueuedInputs = 4096
)

func errNoInput(message string) error { return &wire.Error{Code: wire.CodeNoInput, Message: message} }

// WriteToProcess queues data in one piece, and waits until it has been written. What a
// command has not read when it ends is dropped, as in any pipe.
func (t *Table) WriteToProcess(ctx context.Context, to wire.ProcessInput, data []byte) error {
	written := make(chan error, 1)
	s, err := t.withProcess(to.ProcessSelector, func(s *session) error {
		queued := len(data)
		for _, in := range s.inputs {
			queued += len(in.data)
		}
		switch {
		case to.TTY && !s.tty:
			return errNoInput("the process has no terminal; send the input to its stdin")
		case !to.TTY && s.tty:
			return errNoInput("the process has a terminal and no stdin; send the input to its pty")
		case s.info.NoInput:
			return errNoInput("the process's stdin is closed or was not enabled; start it with stdin: true")
		case len(data) == 0: // which in the queue would be the end of input
			written <- nil
		case queued > maxQueuedBytes || len(s.inputs) >= maxQueuedInputs:
			return errno.New(unix.ENOBUFS, "the process has not read its earlier input; wait for that before you send more")
		default:
			s.queueInputLocked(input{from: &place{}, data: data, written: written})
		}
		return nil
	})
	if err != nil {
		return err
	}
	select {
	case err := <-written:
		if err != nil {
			return errNoInput("the process has closed its input, or has ended")
		}
		return nil
	case <-s.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// CloseProcessInput ends a listed command's stdin after what is queued.
func (t *Table) CloseProcessInput(which wire.ProcessSelector) error {
	_, err := t.withProcess(which, func(s *session) error {
		if s.tty {
			return errNoInput("a terminal has no stdin to close; send it Ctrl-D, the byte 4")
		}
		if !s.info.NoInput {
			s.info.NoInput = true
			s.queueInputLocked(input{from: &place{}})
		}
		return nil
	})
	return err
}
