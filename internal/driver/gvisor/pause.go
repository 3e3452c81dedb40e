package gvisor

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// gVisor counts pauses, panics on a resume too many, and cannot be asked whether
// it is paused. So the answer is kept in a file for the next server. A request
// takes effect once it is sent, whether or not we live to see the reply, which
// leaves the file in doubt only around that one write.
const (
	markRunning = "r"
	markPaused  = "p"
	markInDoubt = "?"
)

// dialPatience is how long a running agent may take to dial a new socket.
const dialPatience = 5 * time.Second

func (in *instance) Pause(ctx context.Context) error {
	if err := in.setPaused(ctx, true, "Pause"); err != nil {
		return err
	}
	return in.rest()
}

func (in *instance) Resume(ctx context.Context) error {
	if err := errors.Join(in.forgetSave(), in.rouse()); err != nil {
		return err
	}
	return in.setPaused(ctx, false, "Resume")
}

// rest stops a paused sandbox's own process too. Its timers go on with the guest paused,
// and the runsc of an earlier release polls thousands of times a second.
func (in *instance) rest() error {
	in.resting = true
	return in.sandbox.Signal(unix.SIGSTOP)
}

// rouse lets a paused sandbox take a call.
func (in *instance) rouse() error {
	if !in.resting {
		return nil
	}
	in.resting = false
	return in.sandbox.Signal(unix.SIGCONT)
}

func (in *instance) setPaused(ctx context.Context, paused bool, method string) error {
	if in.paused == paused {
		return in.control.settle(ctx)
	}
	if err := errors.Join(in.control.settle(ctx), in.mark(markInDoubt)); err != nil {
		return errors.Join(err, in.markState())
	}
	wait, err := in.control.send(ctx, method, nil)
	if err != nil {
		return errors.Join(err, in.markState())
	}
	in.paused = paused
	return errors.Join(in.markState(), wait())
}

func (in *instance) markState() error {
	if in.paused {
		return in.mark(markPaused)
	}
	return in.mark(markRunning)
}

// mark overwrites one byte, so the file is never seen empty once it has one.
func (in *instance) mark(state string) error {
	f, err := os.OpenFile(in.files.pauseMark(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(state)
	return errors.Join(err, f.Close())
}

// recoverPause finds out whether an adopted sandbox is paused.
func (in *instance) recoverPause(ctx context.Context) error {
	mark, err := os.ReadFile(in.files.pauseMark())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if string(mark) != markInDoubt {
		in.paused = string(mark) == markPaused
		return nil
	}
	// The agent lost its link with the last server. It dials only if it runs.
	patience, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	conn, err := in.Connect(patience)
	if err == nil {
		conn.Close()
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	in.paused = err != nil
	return in.markState()
}
