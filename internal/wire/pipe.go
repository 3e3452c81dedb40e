package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// pipeChunk is the most data in one of a Pipe's messages.
const pipeChunk = 64 << 10

var pipeBuffers = sync.Pool{New: func() any { return new([headerSize + pipeChunk]byte) }}

// Pipe carries a byte stream each way over a call, as Data messages. End closes
// one direction, so a call that is cut is never taken for the end of the data.
type Pipe struct {
	net.Conn
	closing sync.Once

	reading sync.Mutex
	// The message being read. A deadline may pass at any point of it.
	header  [headerSize]byte
	have    int   // bytes of header
	left    int   // bytes of payload
	readErr error // io.EOF after End

	writing  sync.Mutex
	writeErr error // set after End, and after a message that was cut
}

// NewPipe takes over a call's stream, on which no message may be half read.
func NewPipe(conn net.Conn) *Pipe { return &Pipe{Conn: conn} }

// Read returns io.EOF only if the other end has closed in good order.
func (p *Pipe) Read(b []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for p.left == 0 && p.readErr == nil {
		n, err := p.Conn.Read(p.header[p.have:])
		if p.have += n; p.have == headerSize {
			p.have, p.readErr = 0, p.beginMessage()
		} else if err != nil {
			return 0, cutShort(err)
		}
	}
	if p.readErr != nil {
		return 0, p.readErr
	}
	n, err := p.Conn.Read(b[:min(len(b), p.left)])
	p.left -= n
	return n, cutShort(err)
}

func (p *Pipe) beginMessage() error {
	switch kind, size := Kind(p.header[0]), binary.BigEndian.Uint32(p.header[1:]); {
	case kind == KindEnd && size == 0:
		return io.EOF
	case kind == KindData && size > 0 && size <= MaxData:
		p.left = int(size)
		return nil
	default:
		return fmt.Errorf("%w: %d bytes of kind %d in place of data", ErrMalformed, size, kind)
	}
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// AwaitHangUp returns once either end has closed the pipe. Call it only after
// Read has returned io.EOF.
func (p *Pipe) AwaitHangUp() {
	_, _ = p.Conn.Read(make([]byte, 1)) // nothing may follow End
}

// Write fails for good once a deadline has passed in the middle of it.
func (p *Pipe) Write(b []byte) (written int, err error) {
	buf := pipeBuffers.Get().(*[headerSize + pipeChunk]byte)
	defer pipeBuffers.Put(buf)
	p.writing.Lock()
	defer p.writing.Unlock()
	for written < len(b) && p.writeErr == nil {
		chunk := b[written:min(len(b), written+pipeChunk)]
		if _, p.writeErr = p.Conn.Write(Message{Kind: KindData, Payload: chunk}.Append(buf[:0])); p.writeErr == nil {
			written += len(chunk)
		}
	}
	return written, p.writeErr
}

// CloseWrite ends the data in this direction, and leaves the other open.
func (p *Pipe) CloseWrite() error {
	p.writing.Lock()
	defer p.writing.Unlock()
	if p.writeErr != nil {
		return p.writeErr
	}
	p.writeErr = net.ErrClosed
	_, err := p.Conn.Write(Message{Kind: KindEnd}.Append(nil))
	return err
}

// Close ends both directions, in good order if the other end has room for that.
// Like Abort it never waits, since a stream to a sleeping guest blocks.
func (p *Pipe) Close() error { return p.end(true) }

// Abort closes the pipe so that the other end reads an error, unless the data had
// already ended.
func (p *Pipe) Abort() error { return p.end(false) }

func (p *Pipe) end(orderly bool) error {
	p.closing.Do(func() {
		// yamux looks at a deadline only when it has to wait, so End still goes out.
		_ = p.SetDeadline(time.Unix(1, 0)) // cannot fail
		go func() {
			if orderly {
				_ = p.CloseWrite() // without End, the other end knows that it lacks something
			}
			p.Conn.Close()
		}()
	})
	return nil
}
