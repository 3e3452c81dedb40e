package traffic

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/frontend/e2b/envd/processpb"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// readerPatience is how long a client that reads nothing holds a process up. The Python
// SDK reads a background command's output only while someone waits for it.
const readerPatience = 2 * time.Minute

// follower sends a process's events to one client.
type follower struct {
	agent               *guest.Client
	send                func(*processpb.Event) error
	keepalive, patience time.Duration
}

// follow returns the exit once it has been sent, and always leaves the session. A slow
// client slows the process down. One that has stopped reading is passed over, and gets an
// error in place of a gap if it comes back too late.
func (f follower) follow(ctx context.Context, session *guest.Session) (exit guest.Event, err error) {
	defer func() { session.Leave() }()
	info := session.Info()
	err = f.send(&processpb.Event{Kind: &processpb.Event_Start_{Start: &processpb.Event_Start{Pid: uint32(info.PID)}}})
	for err == nil {
		var event guest.Event
		quiet, stop := context.WithTimeout(ctx, f.keepalive)
		event, err = session.Next(quiet)
		stop()
		switch {
		case ctx.Err() != nil:
			err = ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			err = f.send(&processpb.Event{Kind: &processpb.Event_Keepalive{Keepalive: &processpb.KeepAlive{}}})
		case err != nil:
		case event.Kind == guest.Exit && event.TimedOut:
			err = context.DeadlineExceeded
		case event.Kind == guest.Exit:
			return event, f.send(endOf(event))
		case len(event.Data) > 0:
			session, err = f.deliver(ctx, session, event)
		}
	}
	return guest.Event{}, err
}

// deliver sends output, and returns the session to go on with.
func (f follower) deliver(ctx context.Context, session *guest.Session, event guest.Event) (*guest.Session, error) {
	passOver := time.AfterFunc(f.patience, session.Leave)
	err := f.send(dataOf(event, session.Info().TTY))
	if inTime := passOver.Stop(); err != nil {
		return session, err
	} else if inTime {
		session.Confirm(event.Offset)
		return session, nil
	}
	again, err := f.agent.Attach(ctx, session.Info().ID, wire.Attach{Offset: &event.Offset})
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeNoSession {
		return session, f.errDropped()
	} else if err != nil {
		return session, err
	}
	if again.Info().Dropped > 0 {
		err = f.errDropped()
	}
	return again, err
}

func (f follower) errDropped() error {
	return connect.NewError(connect.CodeDataLoss, fmt.Errorf("nothing read the command's output for %s, so it went on, and "+
		"some of that output is no longer kept; connect to it for the rest, and send long output to a file", f.patience))
}

func dataOf(event guest.Event, tty bool) *processpb.Event {
	data := &processpb.Event_Data{}
	switch {
	case tty:
		data.From = &processpb.Event_Data_Pty{Pty: event.Data}
	case event.Kind == guest.Stderr:
		data.From = &processpb.Event_Data_Stderr{Stderr: event.Data}
	default:
		data.From = &processpb.Event_Data_Stdout{Stdout: event.Data}
	}
	return &processpb.Event{Kind: &processpb.Event_Data_{Data: data}}
}

func endOf(exit guest.Event) *processpb.Event {
	end := &processpb.Event_End{ExitCode: int32(exit.ExitCode), Exited: true, Status: fmt.Sprintf("exit status %d", exit.ExitCode)}
	if exit.Signal != 0 {
		end = &processpb.Event_End{ExitCode: -1, Status: "signal: " + syscall.Signal(exit.Signal).String()}
	}
	if end.ExitCode != 0 {
		end.Error = &end.Status
	}
	return &processpb.Event{Kind: &processpb.Event_End_{End: end}}
}
