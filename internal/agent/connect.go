package agent

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// The pause between attempts to reach the host grows with the time that it has
// been away: it is back within moments of a snapshot, or else perhaps in hours.
const (
	minRetry, maxRetry = time.Millisecond, 100 * time.Millisecond
	retryShare         = 32
)

// Run serves over one connection after another, for ever.
func (s *Server) Run(connect func() (io.ReadWriteCloser, error)) {
	// Sleeps are added up, because the clock jumps over a snapshot.
	var away time.Duration
	for {
		if conn, err := connect(); err == nil {
			heard := &heardConn{ReadWriteCloser: conn}
			_ = s.Serve(heard) // breaks are routine
			if heard.anything {
				away = 0
				continue
			}
		}
		pause := min(max(away/retryShare, minRetry), maxRetry)
		time.Sleep(pause)
		away += pause
	}
}

// heardConn notes whether a host was there. A port opens without one.
type heardConn struct {
	io.ReadWriteCloser
	anything bool
}

func (c *heardConn) Read(p []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(p)
	c.anything = c.anything || n > 0
	return n, err
}

// DialSocket connects to the host's Unix socket at path.
func DialSocket(path string) (io.ReadWriteCloser, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Connect(fd, &unix.SockaddrUnix{Name: path}); err != nil {
		unix.Close(fd)
		return nil, err
	}
	return &socket{file: os.NewFile(uintptr(fd), path), fd: fd}, nil
}

// socket blocks in the kernel, and not in Go's poller. When gVisor saves, it
// closes the host's side without waking epoll, whereas a blocked call starts
// again and fails.
type socket struct {
	file *os.File
	fd   int

	inUse  sync.RWMutex // read-locked by each call
	closed sync.Once
}

func (s *socket) Read(p []byte) (int, error) {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.file.Read(p)
}

func (s *socket) Write(p []byte) (int, error) {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	return s.file.Write(p)
}

// Close returns only when the descriptor is gone, since gVisor cannot save a
// socket that an earlier save has closed.
func (s *socket) Close() (err error) {
	s.closed.Do(func() {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR) // ends the calls; fails if the socket is dead already
		s.inUse.Lock()
		defer s.inUse.Unlock()
		err = s.file.Close()
	})
	return err
}

// Port is a virtio-serial port. It stays open from one connection to the next,
// since the kernel drops what arrives while it is closed.
type Port struct{ file *os.File }

// OpenPort opens the port at path.
func OpenPort(path string) (*Port, error) {
	file, err := os.OpenFile(path, os.O_RDWR|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	return &Port{file}, nil
}

// Connect returns the port as a connection, which reads EOF if no host is there.
func (p *Port) Connect() (io.ReadWriteCloser, error) {
	return portConn{p.file}, p.file.SetDeadline(time.Time{})
}

type portConn struct{ *os.File }

// Close only interrupts the reads and writes.
func (c portConn) Close() error { return c.SetDeadline(time.Unix(1, 0)) }
