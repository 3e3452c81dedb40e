// Package link carries the calls between the host and an agent over a byte
// stream that may break at any moment, lose its last bytes, and begin with the
// tail of an earlier one.
//
// A link is a reliable stream with yamux on top. Each end keeps what it has
// written until the other has consumed it, and sends it again over the next
// connection, so a break only stalls the calls. Nothing here times out: a
// machine may be paused or hibernated for days in the middle of a call.
package link

import (
	"errors"
	"sync"
)

const (
	// window bounds the bytes that one end has written and the other has not
	// consumed, and with that the buffers of both.
	window = 1 << 20
	// ackEvery is how much is consumed before an ack travels without data.
	ackEvery = window / 8
)

var (
	// ErrClosed means that the link has ended for good.
	ErrClosed = errors.New("the link is closed")

	errOutOfStep = errors.New("the other end is out of step")
)

// stream is one end of the reliable stream. It outlives its connections.
type stream struct {
	id string

	mu       sync.Mutex
	readable sync.Cond
	writable sync.Cond
	out, in  ring
	sent     uint64 // offset of the next byte to put on the connection
	acked    uint64 // the last ack put on it
	wake     func() // tells the connection's writer that there is work
	closed   bool
}

func newStream(id string) *stream {
	s := &stream{id: id, wake: func() {}}
	s.readable.L, s.writable.L = &s.mu, &s.mu
	return s
}

func (s *stream) Read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.in.len() == 0 && !s.closed {
		s.readable.Wait()
	}
	if s.closed {
		return 0, ErrClosed
	}
	n := copy(p, s.in.from(s.in.start))
	s.in.start += uint64(n)
	if s.in.start-s.acked >= ackEvery {
		s.wake()
	}
	return n, nil
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	written := 0
	for written < len(p) {
		for s.out.len() == window && !s.closed {
			s.writable.Wait()
		}
		if s.closed {
			return written, ErrClosed
		}
		n := min(len(p)-written, window-s.out.len())
		s.out.write(p[written : written+n])
		written += n
		s.wake()
	}
	return written, nil
}

func (s *stream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.readable.Broadcast()
	s.writable.Broadcast()
	s.wake()
	return nil
}

// position returns a handshake frame that tells where this end stands.
func (s *stream) position(k kind, epoch uint64) frame {
	s.mu.Lock()
	defer s.mu.Unlock()
	return frame{kind: k, epoch: epoch, seq: s.out.start, ack: s.in.start, payload: []byte(s.id)}
}

// rewind continues from the other end's position, and reports whether it can.
func (s *stream) rewind(peer frame, wake func()) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || peer.ack < s.out.start || peer.ack > s.out.end || peer.seq > s.in.start {
		return false
	}
	s.out.start, s.sent, s.acked, s.wake = peer.ack, peer.ack, peer.seq, wake
	s.writable.Broadcast()
	return true
}

// receive takes a data frame. Bytes that it already has are ignored.
func (s *stream) receive(f frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.seq > s.in.end || f.ack > s.out.end {
		return errOutOfStep
	}
	fresh := f.payload[min(s.in.end-f.seq, uint64(len(f.payload))):]
	if s.in.len()+len(fresh) > window {
		return errOutOfStep
	}
	if f.ack > s.out.start {
		s.out.start, s.sent = f.ack, max(s.sent, f.ack)
		s.writable.Broadcast()
	}
	if len(fresh) > 0 {
		s.in.write(fresh)
		s.readable.Broadcast()
	}
	return nil
}

// appendFrames adds to b a batch of the frames that are due, if any are.
func (s *stream) appendFrames(b []byte, epoch uint64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return b, ErrClosed
	}
	for len(b) < batchFrames*maxPayload && (s.sent < s.out.end || s.in.start-s.acked >= ackEvery) {
		payload := s.out.from(s.sent)
		payload = cutAtMagic(payload[:min(len(payload), maxPayload)])
		b = frame{kind: kindData, epoch: epoch, seq: s.sent, ack: s.in.start, payload: payload}.append(b)
		s.sent += uint64(len(payload))
		s.acked = s.in.start
	}
	return b, nil
}
