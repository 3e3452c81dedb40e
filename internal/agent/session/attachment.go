package session

import (
	"bytes"

	"github.com/roostvm/roost/internal/agent/proc"
	"github.com/roostvm/roost/internal/wire"
)

// maxInput bounds one client's input that waits for the command. It is more than
// a window because a client that comes back starts with a whole new one.
const maxInput = 4 * wire.InputWindow

// Attachment is one client's connection to a command. Once it has ended, or
// another has taken its place, its methods change nothing.
type Attachment struct {
	session *session
	place   *place
	info    wire.Attached

	// The session's mutex guards these.
	sent, inputAcked int64
}

// Info describes the command and the attachment at its start.
func (a *Attachment) Info() wire.Attached { return a.info }

func (a *Attachment) currentLocked() bool { return a.place.holder == a }

// locked runs f under the session's mutex, if the attachment is current.
func (a *Attachment) locked(f func(*session)) {
	a.session.mu.Lock()
	defer a.session.mu.Unlock()
	if a.currentLocked() {
		f(a.session)
	}
}

// Next waits for the next message to the client. The last is of KindExit.
func (a *Attachment) Next() (wire.Message, error) {
	s := a.session
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; a.currentLocked(); s.news.Wait() {
		switch {
		case a.inputAcked < a.place.inputDone:
			a.inputAcked = a.place.inputDone
			return wire.JSON(wire.KindInputAck, a.inputAcked)
		case a.sent < s.output.end:
			m := s.output.at(a.sent)
			a.sent += int64(len(m.Payload))
			return m, nil
		case s.info.Exited:
			return wire.JSON(wire.KindExit, wire.Exit{Code: s.info.ExitCode, TimedOut: s.timedOut, Signal: s.endedBy})
		}
	}
	return wire.Message{}, &wire.Error{Code: wire.CodeReplaced, Message: "another connection has taken over this attachment"}
}

// Ack says that the client has the output before offset.
func (a *Attachment) Ack(offset int64) {
	a.locked(func(s *session) {
		a.place.acked = max(a.place.acked, min(offset, a.sent))
		s.delivered = max(s.delivered, a.place.acked)
		s.room.Broadcast()
	})
}

// Write queues input for the command.
func (a *Attachment) Write(p []byte) {
	a.locked(func(s *session) {
		for a.currentLocked() && !s.ended && a.place.inputTaken-a.place.inputDone > maxInput {
			s.news.Wait()
		}
		if a.currentLocked() && len(p) > 0 {
			a.place.inputTaken += int64(len(p))
			s.queueInputLocked(input{from: a.place, data: bytes.Clone(p)})
		}
	})
}

// CloseStdin ends the input after what is queued.
func (a *Attachment) CloseStdin() {
	a.locked(func(s *session) {
		a.place.inputClosed, s.info.NoInput = true, !s.tty
		s.queueInputLocked(input{from: a.place})
	})
}

// Resize sets the terminal's size, if there is a terminal and the size is one.
func (a *Attachment) Resize(size wire.Size) {
	a.locked(func(s *session) {
		if s.tty && !s.ended && size.Rows > 0 && size.Cols > 0 {
			_ = s.resizeLocked(size) // the client expects no answer
		}
	})
}

// Signal signals the process group, if name is a signal.
func (a *Attachment) Signal(name string) {
	a.locked(func(s *session) {
		if signal, err := proc.ParseSignal(name); err == nil && !s.ended {
			_ = s.process.Signal(signal) // the client expects no answer
		}
	})
}

// Detach ends the attachment for good.
func (a *Attachment) Detach() { a.locked(func(s *session) { s.vacateLocked(a.place) }) }

// Abandon ends the attachment, and keeps its place for a while.
func (a *Attachment) Abandon() { a.locked(func(s *session) { s.abandonLocked(a.place) }) }
