package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// Pipe is a connection made of the Data messages of a call. End closes one
// direction, so an end of the call without it is an error and not an end of file.
type Pipe struct {
	net.Conn

	// A read that passes its deadline goes on from where it stopped.
	reading sync.Mutex
	header  [headerSize]byte
	have    int    // bytes of header
	rest    uint32 // bytes left of the current message
	readErr error

	writing  sync.Mutex
	writeErr error
}

// NewPipe takes over a call, between two messages.
func NewPipe(call net.Conn) *Pipe { return &Pipe{Conn: call} }

func (p *Pipe) Read(b []byte) (int, error) {
	p.reading.Lock()
	defer p.reading.Unlock()
	for p.rest == 0 && p.readErr == nil {
		n, err := io.ReadFull(p.Conn, p.header[p.have:])
		if p.have += n; err != nil {
			return 0, cutShort(err)
		}
		p.have, p.rest = 0, binary.BigEndian.Uint32(p.header[1:])
		if kind := Kind(p.header[0]); kind == KindEnd {
			p.readErr = io.EOF
		} else if kind != KindData || p.rest == 0 {
			p.readErr = fmt.Errorf("%w: kind %d in place of data", ErrMalformed, kind)
		}
	}
	if p.readErr != nil {
		return 0, p.readErr
	}
	n, err := p.Conn.Read(b[:min(uint64(len(b)), uint64(p.rest))])
	p.rest -= uint32(n)
	return n, cutShort(err)
}

func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

var buffers = sync.Pool{New: func() any { return new([headerSize + MaxData]byte) }}

// Write fails for good after any failure, which may have cut a message.
func (p *Pipe) Write(b []byte) (written int, _ error) {
	buf := buffers.Get().(*[headerSize + MaxData]byte)
	defer buffers.Put(buf)
	p.writing.Lock()
	defer p.writing.Unlock()
	for written < len(b) && p.writeErr == nil {
		chunk := b[written:min(len(b), written+MaxData)]
		if _, p.writeErr = p.Conn.Write(Message{Kind: KindData, Payload: chunk}.Append(buf[:0])); p.writeErr == nil {
			written += len(chunk)
		}
	}
	return written, p.writeErr
}

// CloseWrite makes the other end read an end of file.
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

// Duplex is a connection whose directions end separately.
type Duplex interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Splice copies both ways until both directions have ended or one fails, and
// closes the connections.
func Splice(a, b Duplex) {
	var once sync.Once
	closeBoth := func() { once.Do(func() { a.Close(); b.Close() }) }
	defer closeBoth()
	pass := func(to, from Duplex) {
		if _, err := io.Copy(to, from); err != nil || to.CloseWrite() != nil {
			closeBoth()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pass(a, b) })
	pass(b, a)
	other.Wait()
}
