// Package apisock passes requests from the guest's API socket to the host, one
// for each connection. It knows almost nothing of HTTP.
package apisock

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
)

// Path is the socket, to which /.sprite/api.sock leads. It lives in memory, so
// that a boot leaves the disk as it is and a full disk cannot prevent it.
const Path = "/run/roost/api.sock"

const (
	// maxClients bounds the accepted connections. More wait in the kernel.
	maxClients = 256
	// DefaultPatience is how long a client may go without a host that attends to it.
	DefaultPatience = time.Minute
	acceptRetry     = 100 * time.Millisecond
)

// Socket holds clients until a host takes them.
type Socket struct {
	linked   func() bool
	patience time.Duration
	waiting  chan *Client
	identity atomic.Int64
}

// New returns a socket that does not listen yet. linked reports whether a host is
// connected.
func New(linked func() bool, patience time.Duration) *Socket {
	return &Socket{linked: linked, patience: patience, waiting: make(chan *Client)}
}

// Listen accepts connections from every user at path, for as long as the process lives.
func (s *Socket) Listen(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	_ = os.Remove(path) // a leftover that stays fails the next step
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return errors.Join(err, listener.Close())
	}
	go s.accept(listener)
	return nil
}

func (s *Socket) accept(listener *net.UnixListener) {
	slots := make(chan struct{}, maxClients)
	for {
		slots <- struct{}{}
		conn, err := listener.AcceptUnix()
		if err != nil { // out of descriptors, say
			<-slots
			time.Sleep(acceptRetry)
			continue
		}
		go func() {
			defer func() { <-slots }()
			s.attend(conn)
		}()
	}
}

// NoteCopy records that the guest has taken a new identity.
func (s *Socket) NoteCopy() { s.identity.Add(1) }

// Waiting yields clients that have begun a request. The receiver must call Relay.
func (s *Socket) Waiting() <-chan *Client { return s.waiting }
