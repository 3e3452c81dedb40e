package client

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// AttachAt is [Machine.Attach] from an offset in the command's output, which counts the
// bytes of both streams. A program can so follow a command in short visits.
func (m *Machine) AttachAt(ctx context.Context, id string, offset int64) *Cmd {
	c := m.Attach(ctx, id)
	c.offset = offset
	return c
}

// Joined is how a command stood when a [Cmd] started it or attached to it.
type Joined struct {
	// Started tells commands apart, since ids count from 1 again after a boot.
	Started time.Time
	// Offset is that of the first byte of output that the Cmd gets, and Written is
	// how much output there was.
	Offset, Written int64
	// Exited says that the command had ended.
	Exited bool
	// NoInput says that the command had no input, or that its input had been closed.
	NoInput bool

	// These are set for a command with [Cmd.Log], unless the machine's agent is too
	// old. StderrOffset counts the standard error in the output before Offset.
	StdoutLog, StderrLog string
	StderrOffset         int64
}

// Joined is the zero value before Start.
func (c *Cmd) Joined() Joined {
	if c.stream == nil {
		return Joined{}
	}
	m := c.stream.first
	return Joined{
		Started: m.Started, Offset: m.Offset, Written: m.Written, Exited: m.Exited, NoInput: m.NoInput,
		StdoutLog: m.LogFiles.Stdout, StderrLog: m.LogFiles.Stderr, StderrOffset: m.StderrOffset,
	}
}

// Send queues input for a command with [Cmd.Interactive], and with end set the end of
// its input. It never waits, and what it has queued goes out before a [Cmd.Detach]. If
// more than 256 KiB would be waiting for the command, the error matches [ErrTooLarge].
func (c *Cmd) Send(input []byte, end bool) error {
	switch {
	case c.stream == nil:
		return errNotStarted
	case !c.Interactive || c.Stdin != nil:
		return errors.New("to be sent input, a command needs Interactive and no Stdin")
	}
	o := c.stream.outbox
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.closed:
		return errEnded
	case o.eof:
		return errors.New("the command's input has been ended")
	case len(o.input)+len(input) > o.window:
		return fmt.Errorf("%w: at most %d bytes of input may wait for the command", ErrTooLarge, o.window)
	}
	o.input, o.eof = append(o.input, input...), end
	o.notify()
	return nil
}
