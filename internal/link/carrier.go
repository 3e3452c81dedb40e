package link

import (
	"io"
	"sync"
)

// carrier writes to one connection. It does so from a goroutine of its own, so
// that reading never waits for a write.
type carrier struct {
	conn io.ReadWriteCloser
	work chan struct{}
	stop chan struct{}
	done chan struct{}

	mu      sync.Mutex // taken before a stream's
	control *frame     // the handshake frame to send next
	stream  *stream    // nil until the handshake is over
	epoch   uint64
}

func newCarrier(conn io.ReadWriteCloser) *carrier {
	c := &carrier{
		conn: conn,
		work: make(chan struct{}, 1),
		stop: make(chan struct{}),
		done: make(chan struct{}),
	}
	go c.write()
	return c
}

func (c *carrier) close() {
	close(c.stop)
	c.conn.Close()
	<-c.done
}

func (c *carrier) wake() {
	select {
	case c.work <- struct{}{}:
	default:
	}
}

// offer sends a handshake frame in place of any that still waits, unless the
// handshake is over.
func (c *carrier) offer(f frame) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stream == nil {
		c.control = &f
		c.wake()
	}
}

// bind ends the handshake: it sends answer, if there is one, and then the
// stream from the peer's position. It reports whether that position fits.
func (c *carrier) bind(s *stream, peer frame, answer *frame) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.rewind(peer, c.wake) {
		return false
	}
	c.stream, c.epoch, c.control = s, peer.epoch, answer
	c.wake()
	return true
}

// unbind stops sending data until the next bind.
func (c *carrier) unbind() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stream = nil
}

func (c *carrier) write() {
	defer close(c.done)
	var batch []byte
	for {
		var err error
		if batch, err = c.due(batch[:0]); err == nil && len(batch) > 0 {
			_, err = c.conn.Write(batch)
		}
		if err != nil {
			c.conn.Close()
			return
		}
		if len(batch) > 0 {
			continue
		}
		select {
		case <-c.work:
		case <-c.stop:
			return
		}
	}
}

func (c *carrier) due(b []byte) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.control != nil {
		b, c.control = c.control.append(b), nil
	}
	if c.stream == nil {
		return b, nil
	}
	return c.stream.appendFrames(b, c.epoch)
}
