package mcp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/client"
)

// catchUpLimit bounds the time beyond the wait for reading what a command had written already.
const catchUpLimit = 15 * time.Second

// visit is one call's time with a command. The server keeps nothing between visits: the
// machine has the output, and the client has the cursor.
type visit struct {
	machine *client.Machine
	prepare func(context.Context) *client.Cmd
	// session is empty for a command that the visit starts.
	session  sessionID
	from     cursor
	input    string
	endInput bool
	wait     time.Duration
}

// visit leaves the command running, however it ends.
func (c call) visit(ctx context.Context, v visit) (commandResult, error) {
	waited := time.NewTimer(v.wait)
	defer waited.Stop()
	// The end of a Cmd's context would kill the command, so ctx covers only the start.
	starting, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	cmd, out := v.prepare(starting), newTranscript()
	sends := v.input != "" || v.endInput
	cmd.Stdout, cmd.Stderr, cmd.Interactive = &out.stdout, &out.stderr, cmd.Interactive || sends
	keep := context.AfterFunc(ctx, abort)
	err := cmd.Start()
	if keep(); err != nil {
		return commandResult{}, err
	}

	joined := cmd.Joined()
	id := newSessionID(cmd.SessionID(), joined.Started)
	if err = v.check(cmd); err == nil {
		err = out.begin(ctx, v, joined)
	}
	if err == nil && sends {
		_ = cmd.Send([]byte(v.input), v.endInput) // it fails only if the command has ended, as Wait will tell
	}
	close(out.begun)
	var outcome error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		outcome = cmd.Wait()
	}()
	if err == nil {
		c.stay(ctx, ended, waited.C, out)
	}
	_ = cmd.Detach() // it has started
	<-ended
	if err != nil {
		return commandResult{}, err
	}

	exit, failed := errors.AsType[*client.ExitError](outcome)
	switch {
	case outcome == nil:
		return out.result(ctx, id, &client.ExitError{}), nil
	case failed:
		return out.result(ctx, id, exit), nil
	case errors.Is(outcome, client.ErrDetached) && ctx.Err() == nil:
		return out.result(ctx, id, nil), nil
	}
	sequel := fmt.Sprintf("The command's exit code is unknown. If it still runs, exec_output finds it as session_id %q.", id)
	return commandResult{}, withSequel{outcome, paragraphs(sequel, out.soFar())}
}

// check refuses a command that is not the one meant, or that cannot take the input.
func (v visit) check(cmd *client.Cmd) error {
	switch joined := cmd.Joined(); {
	case v.session == "":
	case !v.session.names(cmd.SessionID(), joined.Started):
		return v.session.unknown()
	case v.input != "" && joined.Exited:
		return errors.New("the command has ended, so the input was not sent; call exec_output for its result")
	case v.input != "" && joined.NoInput:
		return errors.New("the command's input is closed, so nothing was sent; to keep it open, call exec with stdin true")
	}
	return nil
}

// stay returns when the command has ended, or it is time to leave.
func (c call) stay(ctx context.Context, ended <-chan struct{}, waited <-chan time.Time, out *transcript) {
	select {
	case <-ended:
		return
	case <-ctx.Done():
		return
	case <-c.config.Stopping: // the client gets an id to come back with
		return
	case <-out.full:
	case <-waited:
	}
	caughtUp := out.caughtUp
	if out.joined.Exited {
		caughtUp = nil // the exit follows
	}
	select {
	case <-ended:
	case <-caughtUp:
	case <-ctx.Done():
	case <-time.After(catchUpLimit):
	}
}
