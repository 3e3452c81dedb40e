package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/coder/websocket"
)

// Without a terminal, the first byte of a binary message says what it carries.
const (
	frameStdin    = 0
	frameStdout   = 1
	frameStderr   = 2
	frameStdinEOF = 4
)

const (
	// maxMessage has room for a session_info that repeats the longest command line.
	maxMessage = 8 << 20
	// silenceLimit is four of the server's keepalive periods.
	silenceLimit = time.Minute
	// farewellLimit bounds the last words to the server: a kill or a detach.
	farewellLimit = 5 * time.Second

	firstRetry   = 20 * time.Millisecond
	longestRetry = 500 * time.Millisecond
)

// message is any text message from the server.
type message struct {
	Type string `json:"type"`

	SessionID   string    `json:"session_id"`
	Started     time.Time `json:"started_at"`
	TTY         bool      `json:"tty"`
	Offset      int64     `json:"offset"`
	Dropped     int64     `json:"dropped"`
	InputOffset int64     `json:"input_offset"`
	InputClosed bool      `json:"input_closed"`
	InputWindow int       `json:"input_window"`

	Written      int64                           `json:"written"`
	Exited       bool                            `json:"exited"`
	NoInput      bool                            `json:"no_input"`
	LogFiles     struct{ Stdout, Stderr string } `json:"log_files"`
	StderrOffset int64                           `json:"stderr_offset"`

	ExitCode int  `json:"exit_code"`
	TimedOut bool `json:"timed_out"`

	Status  int    `json:"status"`
	Error   string `json:"error"`
	Message string `json:"message"`
}

// brokenError is the end of a connection that the next one may make good.
type brokenError struct{ error }

// stream follows one command over as many connections as it takes.
type stream struct {
	cmd *Cmd
	// name identifies this attachment to the machine, which keeps its place in
	// the input and the output between connections.
	name   string
	first  message // the session_info of the first connection
	outbox *outbox
	offset int64 // of the next byte of output
	buf    bytes.Buffer

	cancel context.CancelCauseFunc
	done   chan struct{}
	err    error // set before done is closed
}

func newStream(cmd *Cmd) *stream {
	return &stream{cmd: cmd, name: rand.Text(), done: make(chan struct{})}
}

// dial opens a connection and reads its session_info.
func (s *stream) dial(ctx context.Context, path string, query url.Values) (*websocket.Conn, message, error) {
	c := s.cmd.machine.client
	query.Set("attachment", s.name)
	query.Set("stdin", strconv.FormatBool(s.cmd.Stdin != nil || s.cmd.Interactive))
	conn, err := c.dialSocket(ctx, path, query)
	if err != nil {
		return nil, message{}, err
	}
	conn.SetReadLimit(maxMessage)
	var info message
	_, data, err := s.read(ctx, conn)
	if err == nil && (json.Unmarshal(data, &info) != nil || info.Type != "session_info" || info.InputWindow <= 0) {
		err = errors.New("the server does not speak roost's protocol")
	}
	if err != nil {
		_ = conn.CloseNow()
		return nil, message{}, fmt.Errorf("%w: %w", ErrLost, err)
	}
	return conn, info, nil
}

// read returns the next message, which is valid until the next call.
func (s *stream) read(ctx context.Context, conn *websocket.Conn) (websocket.MessageType, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	kind, r, err := conn.Reader(ctx)
	if err != nil {
		return 0, nil, err
	}
	s.buf.Reset()
	_, err = s.buf.ReadFrom(r)
	return kind, s.buf.Bytes(), err
}

func (s *stream) start(conn *websocket.Conn, info message) {
	s.first, s.offset = info, info.Offset
	s.outbox = newOutbox(info, s.cmd.existing)
	ctx, cancel := context.WithCancelCause(s.cmd.ctx)
	s.cancel = cancel
	if s.cmd.Stdin != nil {
		go s.outbox.fill(s.cmd.Stdin)
	}
	go func() {
		defer close(s.done)
		defer cancel(nil)
		// A pipe that nobody reads must not outlast the context. The outbox closes
		// first, or a detach would pass for the end of the command's input.
		stop := context.AfterFunc(ctx, func() {
			s.outbox.close()
			s.cmd.closePipes(context.Cause(ctx))
		})
		defer stop()
		s.err = s.finish(s.follow(ctx, conn))
	}()
}

func (s *stream) detach() { s.cancel(ErrDetached) }

// follow returns the outcome of the command, or why it was given up.
func (s *stream) follow(ctx context.Context, conn *websocket.Conn) error {
	for {
		err := s.serve(ctx, conn)
		if _, broken := errors.AsType[brokenError](err); !broken {
			return err
		}
		if conn, err = s.reconnect(ctx, err); err != nil {
			return err
		}
	}
}

// finish releases what waits on the command, and kills one that was given up
// while it could still be reached.
func (s *stream) finish(outcome error) error {
	s.outbox.close()
	if _, exited := errors.AsType[*ExitError](outcome); exited {
		s.cmd.closePipes(nil)
		return outcome
	}
	s.cmd.closePipes(outcome)
	if outcome == nil {
		return s.outbox.readError()
	}
	if !s.cmd.existing && !errors.Is(outcome, ErrDetached) && !errors.Is(outcome, ErrLost) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(s.cmd.ctx), farewellLimit)
		defer cancel()
		// Should this fail, the limit on running without a client is the fallback.
		_, _ = s.cmd.machine.Kill(ctx, s.first.SessionID, KillOptions{Signal: "KILL"})
	}
	return outcome
}

// serve runs one connection to its end.
func (s *stream) serve(ctx context.Context, conn *websocket.Conn) error {
	// The connection outlives ctx for a moment, so that what was typed before a
	// detach still goes out, followed by a close frame.
	connCtx, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(farewellLimit, hangUp) })
	defer stop()
	var sender sync.WaitGroup
	sender.Go(func() {
		// After a failed write the reader still drains what has arrived, which
		// may include the exit.
		if s.outbox.send(connCtx, conn, ctx.Done()) == nil {
			conn.Close(websocket.StatusNormalClosure, "")
		}
	})
	err := s.receive(connCtx, conn)
	if ctx.Err() != nil {
		sender.Wait()
		err = context.Cause(ctx)
	}
	hangUp()
	_ = conn.CloseNow()
	sender.Wait()
	return err
}

// receive delivers output until the command or the connection ends.
func (s *stream) receive(ctx context.Context, conn *websocket.Conn) error {
	for {
		kind, data, err := s.read(ctx, conn)
		if err != nil {
			return brokenError{err}
		}
		if kind == websocket.MessageBinary {
			if err := s.deliver(data); err != nil {
				return err
			}
			continue
		}
		var m message
		if err := json.Unmarshal(data, &m); err != nil {
			return fmt.Errorf("%w: unreadable message from the server: %w", ErrLost, err)
		}
		switch m.Type {
		case "input_ack":
			s.outbox.inputTaken(m.Offset)
		case "error":
			return fmt.Errorf("%w: %w", ErrLost, &Error{StatusCode: m.Status, Code: m.Error, Message: m.Message})
		case "exit":
			if m.ExitCode == 0 && !m.TimedOut {
				return nil
			}
			return &ExitError{Code: m.ExitCode, TimedOut: m.TimedOut}
		}
	}
}

func (s *stream) deliver(data []byte) error {
	var w io.Writer
	switch {
	case s.first.TTY:
		w = s.cmd.Stdout
	case len(data) > 1 && data[0] == frameStdout:
		w, data = s.cmd.Stdout, data[1:]
	case len(data) > 1 && data[0] == frameStderr:
		w, data = s.cmd.Stderr, data[1:]
	default:
		return nil // the exit frame says less than the message that follows it
	}
	if w != nil {
		if _, err := w.Write(data); err != nil {
			return fmt.Errorf("write the command's output: %w", err)
		}
	}
	s.offset += int64(len(data))
	s.outbox.outputTaken(s.offset)
	return nil
}

// reconnect attaches again at the present offsets. It goes by session id, so it
// cannot start anything.
func (s *stream) reconnect(ctx context.Context, cause error) (*websocket.Conn, error) {
	limit := s.cmd.machine.client.reconnect
	attempts, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	path := s.cmd.machine.sessionPath(s.first.SessionID)
	for delay := firstRetry; attempts.Err() == nil; delay = min(2*delay, longestRetry) {
		conn, info, err := s.dial(attempts, path, url.Values{"offset": {strconv.FormatInt(s.offset, 10)}})
		if err == nil {
			if err := s.resume(info); err != nil {
				_ = conn.CloseNow()
				return nil, fmt.Errorf("%w: %w", ErrLost, err)
			}
			return conn, nil
		}
		if refusal, ok := errors.AsType[*Error](err); ok && refusal.StatusCode < http.StatusInternalServerError {
			return nil, fmt.Errorf("%w: %w", ErrLost, err)
		}
		select {
		case <-attempts.Done():
		case <-time.After(delay):
			cause = err
		}
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// The cause is kept out of the chain, where an io.EOF could pass for a clean end.
	return nil, fmt.Errorf("%w: the connection broke and did not come back within %s: %s", ErrLost, limit, cause.Error())
}

// resume checks that a new connection carries on exactly where the last one ended.
func (s *stream) resume(info message) error {
	switch {
	case !info.Started.Equal(s.first.Started): // ids count from 1 again after a boot
		return errors.New("the machine was restarted while the connection was broken")
	case info.Offset != s.offset:
		return errors.New("the machine no longer has the output that was missed while the connection was broken")
	}
	return s.outbox.rewind(info)
}
