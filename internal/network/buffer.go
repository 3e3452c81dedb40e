package network

import (
	"errors"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// bufferSize holds the largest datagram.
const bufferSize = 64 << 10

// buffer is pooled space, of which the first n bytes were read.
type buffer struct {
	space [bufferSize]byte
	n     int
}

var buffers = sync.Pool{New: func() any { return new(buffer) }}

func (b *buffer) bytes() []byte { return b.space[:b.n] }
func (b *buffer) release()      { buffers.Put(b) }

// whenReadable calls read until it has a result, and returns that in a buffer
// for the caller to release. It holds no buffer while it waits, so that idle
// gateways and connections cost little memory.
func whenReadable(conn syscall.Conn, read func(fd int, p []byte) (int, error)) (*buffer, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return nil, err
	}
	var result *buffer
	var failed error
	err = raw.Read(func(fd uintptr) bool {
		buf := buffers.Get().(*buffer)
		// The socket does not block, so no signal can interrupt the call.
		if buf.n, failed = read(int(fd), buf.space[:]); failed != nil {
			buf.release()
			return !errors.Is(failed, unix.EAGAIN)
		}
		result = buf
		return true
	})
	if err != nil {
		return nil, err
	}
	return result, failed
}
