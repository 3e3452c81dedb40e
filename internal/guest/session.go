package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// Kind says what an Event holds.
type Kind int

// The kinds of Event.
const (
	Stdout Kind = iota + 1
	Stderr
	InputAck
	Exit
)

// Event is one thing that a command did.
type Event struct {
	Kind Kind
	// Data is at most wire.MaxChunk bytes of output. The caller owns it.
	Data []byte
	// Offset is the output offset after Data, which stdout and stderr share. In
	// an InputAck it is the input offset.
	Offset   int64
	ExitCode int
	TimedOut bool
	// Signal is the one that ended the command, if its agent says.
	Signal int
}

// ErrDetached is the answer of a Session after Close or Abandon.
var ErrDetached = errors.New("detached from the command")

const (
	// queuedEvents is how far the agent's output is read ahead of Next.
	queuedEvents = 32
	// maxQueued bounds the messages that wait for a guest that does not read.
	maxQueued = 1 << 16
)

// Session is one attachment to a command. Its methods may be called at once,
// but Next and Write each from one goroutine at a time. The caller must Close
// or Abandon it.
//
// What is sent to the command is queued in order, so only Write ever waits.
// After the command has ended it is dropped without an error.
type Session struct {
	call   *call
	info   wire.Attached
	events chan Event
	// left ends with Close, Abandon or the client's Close.
	left  context.Context
	leave context.CancelCauseFunc

	mu         sync.Mutex
	changed    sync.Cond
	outbox     []wire.Message
	ack        int64 // the latest output offset given to Ack
	inputSent  int64
	inputAcked int64
	inputEnded bool
	exited     bool
	err        error // why nothing more can be sent; set before events is closed
}

func newSession(client context.Context, call *call, info wire.Attached) *Session {
	s := &Session{
		call:       call,
		info:       info,
		events:     make(chan Event, queuedEvents),
		ack:        info.Offset,
		inputSent:  info.InputOffset,
		inputAcked: info.InputOffset,
	}
	s.changed.L = &s.mu
	s.left, s.leave = context.WithCancelCause(context.Background())
	stop := context.AfterFunc(client, func() { s.end(ErrLost) })
	go s.receive()
	go func() {
		defer stop()
		s.transmit()
	}()
	return s
}

// Info describes the command and this attachment as they were at its start.
func (s *Session) Info() wire.Attached { return s.info }

// Next returns the next event. Exit comes after all output, and io.EOF after
// Exit. A lost link is an error and never an Exit.
func (s *Session) Next(ctx context.Context) (Event, error) {
	select {
	case event, ok := <-s.events:
		if ok {
			return event, nil
		}
	case <-s.left.Done():
		return Event{}, context.Cause(s.left)
	case <-ctx.Done():
		return Event{}, ctx.Err()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.exited {
		return Event{}, io.EOF
	}
	return Event{}, s.err
}

// Ack says that the far client has all output before offset. The command is
// held up while its output is wire.OutputWindow ahead of that.
func (s *Session) Ack(offset int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset > s.ack {
		s.ack = offset
		s.changed.Broadcast()
	}
	return s.err
}

// Write sends input. It blocks while wire.InputWindow bytes are unacknowledged.
func (s *Session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for written := 0; written < len(p); {
		room := int(wire.InputWindow - (s.inputSent - s.inputAcked))
		switch {
		case s.err != nil:
			return written, s.err
		case s.exited:
			return len(p), nil
		case s.inputEnded:
			return written, io.ErrClosedPipe
		case room == 0:
			s.changed.Wait()
		default:
			n := min(len(p)-written, room, wire.MaxChunk)
			s.queueInputLocked(p[written : written+n])
			written += n
		}
	}
	return len(p), nil
}

func (s *Session) queueInputLocked(p []byte) {
	s.inputSent += int64(len(p))
	s.changed.Broadcast()
	if n := len(s.outbox); n > 0 {
		if last := &s.outbox[n-1]; last.Kind == wire.KindStdin && len(last.Payload)+len(p) <= wire.MaxChunk {
			last.Payload = append(last.Payload, p...)
			return
		}
	}
	s.outbox = append(s.outbox, wire.Message{Kind: wire.KindStdin, Payload: bytes.Clone(p)})
}

// CloseStdin ends the command's input after what was written. On a terminal it
// types the end-of-file character, and input may follow.
func (s *Session) CloseStdin() error {
	s.mu.Lock()
	s.inputEnded = !s.info.TTY
	s.mu.Unlock()
	return s.queue(wire.Message{Kind: wire.KindCloseStdin})
}

// Resize sets the size of the command's terminal, if it has one.
func (s *Session) Resize(rows, cols uint16) error {
	m, err := wire.JSON(wire.KindResize, wire.Size{Rows: rows, Cols: cols})
	if err != nil {
		return err
	}
	return s.queue(m)
}

// Signal signals the command's process group. An unknown name does nothing.
func (s *Session) Signal(name string) error {
	const longest = 32
	return s.queue(wire.Message{Kind: wire.KindSignal, Payload: []byte(name[:min(len(name), longest)])})
}

// Close detaches for good. The command is no longer held up, and its limit after
// a disconnect starts if this was its last attachment.
func (s *Session) Close() error {
	_ = s.queue(wire.Message{Kind: wire.KindDetach}) // a lost link has nobody to tell
	s.end(ErrDetached)
	return nil
}

// Abandon lets go as a lost link does: the agent keeps the attachment's place
// for a while, so that its client can come back.
func (s *Session) Abandon() error {
	s.end(ErrDetached)
	return nil
}

func (s *Session) queue(m wire.Message) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return s.err
	}
	if len(s.outbox) >= maxQueued {
		return errors.New("the machine is not taking messages")
	}
	s.outbox = append(s.outbox, m)
	s.changed.Broadcast()
	return nil
}

func (s *Session) end(cause error) {
	s.fail(cause)
	s.leave(cause)
	_ = s.call.conn.SetWriteDeadline(time.Now().Add(flushLimit)) // cannot fail
}

func (s *Session) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		s.changed.Broadcast()
	}
}
