package guest

import (
	"bytes"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// ackStep is how much output is acknowledged at once. An ack only lifts
	// back-pressure, so small ones would be wasted messages.
	ackStep = wire.OutputWindow / 16
	// flushLimit bounds the wait for a guest to take the last messages.
	flushLimit = time.Minute
)

// transmit sends what is queued, and closes the call after the last of it.
func (s *Session) transmit() {
	defer s.call.close()
	acked := s.info.Offset
	for last := false; !last; {
		s.mu.Lock()
		for len(s.outbox) == 0 && s.ack-acked < ackStep && s.err == nil {
			s.changed.Wait()
		}
		batch := s.outbox
		s.outbox, last = nil, s.err != nil
		if s.ack-acked >= ackStep {
			acked = s.ack
			batch = append(batch, ackMessage(acked))
		}
		s.mu.Unlock()

		for _, m := range batch {
			if s.call.send(m) != nil {
				// receive reports why, after the output that has arrived.
				<-s.left.Done()
				return
			}
		}
	}
}

func ackMessage(offset int64) wire.Message {
	return wire.Message{Kind: wire.KindAck, Payload: strconv.AppendInt(nil, offset, 10)}
}

// receive turns the agent's messages into events, up to the exit.
func (s *Session) receive() {
	defer close(s.events)
	for offset := s.info.Offset; ; {
		event, err := s.nextEvent(offset)
		if err != nil {
			s.fail(err)
			return
		}
		offset += int64(len(event.Data))
		select {
		case s.events <- event:
		case <-s.left.Done():
			return
		}
		if event.Kind == Exit {
			return
		}
	}
}

func (s *Session) nextEvent(offset int64) (Event, error) {
	m, err := s.call.next()
	if err != nil {
		return Event{}, err
	}
	switch m.Kind {
	case wire.KindStdout:
		return outputEvent(Stdout, m.Payload, offset)
	case wire.KindStderr:
		return outputEvent(Stderr, m.Payload, offset)
	case wire.KindInputAck:
		return s.inputAckEvent(m)
	default:
		return s.exitEvent(m, offset)
	}
}

func outputEvent(kind Kind, data []byte, offset int64) (Event, error) {
	if len(data) == 0 || len(data) > wire.MaxChunk {
		return Event{}, malformed("%d bytes of output", len(data))
	}
	return Event{Kind: kind, Data: bytes.Clone(data), Offset: offset + int64(len(data))}, nil
}

func (s *Session) inputAckEvent(m wire.Message) (Event, error) {
	var offset int64
	if err := decode(m, wire.KindInputAck, &offset); err != nil {
		return Event{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if offset <= s.inputAcked || offset > s.inputSent {
		return Event{}, malformed("input acknowledged up to %d of %d", offset, s.inputSent)
	}
	s.inputAcked = offset
	s.changed.Broadcast()
	return Event{Kind: InputAck, Offset: offset}, nil
}

func (s *Session) exitEvent(m wire.Message, offset int64) (Event, error) {
	var exit wire.Exit
	if err := decode(m, wire.KindExit, &exit); err != nil {
		return Event{}, err
	}
	if exit.Code < 0 || exit.Code > 255 {
		return Event{}, malformed("exit status %d", exit.Code)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exited = true
	s.changed.Broadcast()
	return Event{Kind: Exit, Offset: offset, ExitCode: exit.Code, TimedOut: exit.TimedOut, Signal: exit.Signal}, nil
}
