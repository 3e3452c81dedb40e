package sprites

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"github.com/roostvm/roost/internal/guest"
)

const (
	// keepalivePeriod is well under the 45 seconds of silence that the SDKs allow.
	keepalivePeriod = 15 * time.Second
	// farewellLimit bounds the last message to a client, and the last input from one.
	farewellLimit = 5 * time.Second
	// pongPatience is under the 5 seconds after which the WebSocket library gives
	// up on a pong, and on the connection with it.
	pongPatience = 2 * time.Second
	// Output beyond surelyBuffered may still be in flight at the exit, and its
	// reader gets drainLimit to catch up.
	surelyBuffered = 32 << 10
	drainLimit     = 10 * time.Minute
	// failedCloseBase plus the exit status closes the socket of a failed command
	// with a terminal. The JavaScript SDK has no other way to learn of the failure.
	failedCloseBase = 4000
)

var (
	errClientGone = errors.New("the client's connection broke")
	errClientLeft = errors.New("the client closed its connection")
)

// socket joins a WebSocket to a command.
type socket struct {
	conn *websocket.Conn
	cmd  *attached
	tty  bool
	// named is set for a client that named its attachment. It acknowledges output
	// itself, hears about its input, and may come back after a break.
	named bool

	writing   chan struct{} // held during a write
	lastWrite time.Time
	sent      atomic.Int64 // the output offset that has been handed to conn
}

func (a *api) serveSocket(w http.ResponseWriter, r request, cmd *attached, q execQuery) {
	s := &socket{cmd: cmd, tty: cmd.Info().TTY, named: q.attach.Client != "", writing: make(chan struct{}, 1)}
	s.sent.Store(cmd.Info().Offset)
	w.Header().Set("X-Sprite-Capabilities", "signal")
	var err error
	s.conn, err = websocket.Accept(w, r.Request, &websocket.AcceptOptions{
		// The origin check protects cookies, and the credential here is a header.
		InsecureSkipVerify: true,
		OnPingReceived:     s.canPong,
	})
	if err != nil { // Accept has answered
		s.release(errClientGone)
		return
	}
	// The library would refuse a long message with a close frame. See lose.
	s.conn.SetReadLimit(-1)

	var workers sync.WaitGroup
	defer workers.Wait()
	defer func() { _ = s.conn.CloseNow() }()
	// The end of connected closes the connection. The end of following only stops
	// the relay, and its cause says why.
	connected, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	following, stop := context.WithCancelCause(connected)
	defer stop(nil)

	in := newInbox(s, q.wantsStdin(s.tty))
	workers.Go(func() { in.run(connected, stop) })
	relaying, relayed := context.WithCancel(following)
	exit, err := guest.Event{}, s.writeJSON(connected, newSessionInfoMessage(cmd.Info(), q.session == ""))
	if err == nil {
		if q.ports {
			workers.Go(func() { s.announcePorts(connected, relaying) })
		}
		exit, err = s.relay(connected, following)
	}
	relayed()
	if errors.Is(err, errClientGone) {
		// A write also fails when the client has taken its leave, which only the
		// reader can tell, and whose last input may still be on its way.
		select {
		case <-following.Done():
		case <-time.After(farewellLimit):
		}
	}
	if following.Err() != nil && err != nil {
		err = context.Cause(following)
	}
	s.release(err)
	switch {
	case err == nil:
		r.noteExit(exit)
		s.finish(connected, following, exit)
	case errors.Is(err, errClientGone), errors.Is(err, errClientLeft), connected.Err() != nil:
	case a.Router.Left(connected, r.ref().ID) != "": // a plain break has the client attach again, on the machine's new node
	default:
		s.lose(connected, a.explain(r.Request, err))
	}
}

// release lets go of the command and its machine. Unless the command ended or
// the client took its leave, a client with a name keeps its place.
func (s *socket) release(cause error) {
	s.cmd.release(s.named && cause != nil && !errors.Is(cause, errClientLeft))
}

// relay sends the command's output and returns its exit.
func (s *socket) relay(connected, following context.Context) (guest.Event, error) {
	var err error
	for err == nil {
		quiet, cancel := context.WithDeadline(following, s.lastWrite.Add(keepalivePeriod))
		var event guest.Event
		event, err = s.cmd.Next(quiet)
		cancel()
		switch {
		case errors.Is(err, context.DeadlineExceeded) && following.Err() == nil:
			// The JavaScript SDK does not count pings as signs of life. This write is
			// also what finds out a client that has vanished.
			err = s.writeJSON(connected, noteMessage{Type: "keepalive"})
		case err != nil:
		case event.Kind == guest.Exit:
			return event, nil
		case event.Kind != guest.InputAck:
			err = s.writeOutput(connected, event)
		case s.named:
			err = s.writeJSON(connected, noteMessage{Type: "input_ack", Offset: event.Offset})
		}
	}
	return guest.Event{}, err
}

func (s *socket) writeOutput(ctx context.Context, event guest.Event) error {
	data := event.Data
	if !s.tty {
		frame := byte(frameStdout)
		if event.Kind == guest.Stderr {
			frame = frameStderr
		}
		data = append([]byte{frame}, data...)
	}
	s.sent.Store(event.Offset)
	if err := s.write(ctx, websocket.MessageBinary, data); err != nil {
		return err
	}
	if !s.named {
		_ = s.cmd.Ack(event.Offset) // Next reports a lost link
	}
	return nil
}

// finish tells of the exit in each way that one of the SDKs needs.
func (s *socket) finish(connected, following context.Context, exit guest.Event) {
	if !s.tty && s.write(connected, websocket.MessageBinary, []byte{frameExit, byte(exit.ExitCode)}) != nil {
		return
	}
	if s.writeJSON(connected, newExitMessage(exit)) != nil {
		return
	}
	if s.sent.Load()-s.cmd.Info().Offset > surelyBuffered {
		// Close waits only seconds, and anything that a slow reader sent after that
		// would reset the connection and discard the rest of its output. A pong shows
		// that it has read everything; the Go SDK sends none, but hangs up.
		ctx, cancel := context.WithTimeout(following, drainLimit)
		_ = s.conn.Ping(ctx)
		cancel()
	}
	status := websocket.StatusNormalClosure
	if s.tty && exit.ExitCode != 0 {
		status = websocket.StatusCode(failedCloseBase + int(byte(exit.ExitCode)))
	}
	_ = s.conn.Close(status, "") // most clients do not stay for the handshake
}

// lose says why there will be no exit. No close frame may follow, since the
// Elixir SDK takes any close frame for status 0.
func (s *socket) lose(ctx context.Context, why failure) {
	ctx, cancel := context.WithTimeout(ctx, farewellLimit)
	defer cancel()
	_ = s.writeJSON(ctx, newErrorMessage(why)) // the broken connection says enough
}

func (s *socket) writeJSON(ctx context.Context, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return s.write(ctx, websocket.MessageText, data)
}

func (s *socket) write(ctx context.Context, kind websocket.MessageType, data []byte) error {
	select {
	case s.writing <- struct{}{}:
	case <-ctx.Done():
		return errClientGone
	}
	defer func() { <-s.writing }()
	if s.conn.Write(ctx, kind, data) != nil {
		return errClientGone
	}
	s.lastWrite = time.Now()
	return nil
}

// writeAside writes from beside the relay, and never once that has ended: nothing
// may follow the exit.
func (s *socket) writeAside(connected, relaying context.Context, v any) error {
	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-relaying.Done():
	}
	if err := relaying.Err(); err != nil {
		return err
	}
	return writeText(connected, s.conn, v)
}

// canPong passes over the ping of a client that has stopped reading. A pong could
// not reach it, and the attempt would end the connection.
func (s *socket) canPong(context.Context, []byte) bool {
	select {
	case s.writing <- struct{}{}:
		<-s.writing
		return true
	case <-time.After(pongPatience):
		return false
	}
}
