package ssh

import (
	"net"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// line is a client's TCP connection.
type line struct {
	net.Conn
	// heard is set whenever something has come, and broken once nothing more will.
	heard, broken atomic.Bool
}

func (l *line) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if n > 0 {
		l.heard.Store(true)
	}
	if err != nil {
		l.broken.Store(true)
	} else if n < len(p) {
		l.acknowledge()
	}
	return n, err
}

// acknowledge sends the ACK that the kernel would hold back for 40 ms. ssh starts with
// Nagle's algorithm on, and so would wait that long at each message that gets no answer.
func (l *line) acknowledge() {
	conn, ok := l.Conn.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := conn.SyscallConn(); err == nil {
		// A failure costs only time.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) })
	}
}
