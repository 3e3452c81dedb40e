package apisock

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxKept bounds the request that is kept for another host.
	maxKept = 16 << 10
	// maxHosts bounds how many hosts get to see one request.
	maxHosts = 3
	// looks is into how many steps a client's patience is divided.
	looks = 12

	// interim asks for the body, and is no answer.
	interim = "HTTP/1.1 100 Continue\r\n\r\n"
	// An HTTP/1.0 response needs no length.
	unavailable = "HTTP/1.0 503 Service Unavailable\r\nContent-Type: application/json\r\n\r\n" +
		`{"error":"unavailable","message":"the roost server is away or busy, and did not answer; try again later"}` + "\n"
)

// Client is one connection to the socket.
//
// A fork copies it along with its process, but not its call, which stays with the
// source. So a request that has no answer yet is kept and put to the next host,
// which can tell the process where it now is.
type Client struct {
	socket *Socket
	conn   *net.UnixConn

	// These pass between attend and Relay, which never use them at once.
	request  []byte // nil if it is too long to keep
	hosts    int    // how many have taken it
	identity int64  // of the guest, when the first did
	returned chan bool

	taken, answered atomic.Bool
	givenUp         chan struct{}
}

// attend offers a connection to one host after another, until it is done with.
func (s *Socket) attend(conn *net.UnixConn) {
	defer conn.Close()
	c := &Client{socket: s, conn: conn, returned: make(chan bool), givenUp: make(chan struct{})}
	finished := make(chan struct{})
	defer close(finished)
	go c.watch(finished)

	// Until it says something, the host need not know of it.
	first := make([]byte, 4<<10)
	n, err := conn.Read(first)
	if err != nil {
		return
	}
	c.request = first[:n]
	for again := true; again; again = <-c.returned {
		select {
		case s.waiting <- c:
		case <-c.givenUp:
			return
		}
	}
}

// watch gives up on a client that no host attends to. It counts its looks, since
// the clock jumps when the machine wakes.
func (c *Client) watch(finished <-chan struct{}) {
	for missed := 0; missed < looks; missed++ {
		select {
		case <-time.After(c.socket.patience / looks):
		case <-finished:
			return
		}
		if c.taken.Load() && c.socket.linked() {
			missed = -1
		}
	}
	if !c.answered.Swap(true) {
		_, _ = io.WriteString(c.conn, unavailable) // it may have left
	}
	c.conn.Close()
	close(c.givenUp)
}

// hasLeft tells a client that has closed its connection from one that only has no
// more to send.
func (c *Client) hasLeft() (left bool) {
	raw, err := c.conn.SyscallConn()
	if err != nil {
		return true
	}
	err = raw.Control(func(fd uintptr) {
		polled := []unix.PollFd{{Fd: int32(fd)}}
		_, _ = unix.Poll(polled, 0) // then nothing is known against it
		left = polled[0].Revents&unix.POLLHUP != 0
	})
	return left || err != nil
}

// Relay offers the client to a host and passes bytes between the two. offer
// returns once the host has taken the client. Relay reports whether it was called,
// which it is not if the client has left.
func (c *Client) Relay(offer func(wire.Caller) (wire.Duplex, error)) (offered bool) {
	if c.hasLeft() {
		c.returned <- false
		return false
	}
	identity := c.socket.identity.Load()
	if c.hosts == 0 {
		c.identity = identity
	}
	host, err := offer(wire.Caller{Repeated: c.hosts > 0, Copied: identity != c.identity})
	if err != nil {
		c.returned <- true
		return true
	}
	c.hosts++
	c.taken.Store(true)
	c.exchange(host)
	c.taken.Store(false)
	c.returned <- !c.answered.Load() && c.request != nil && c.hosts < maxHosts
	return true
}

func (c *Client) exchange(host wire.Duplex) {
	var sending sync.WaitGroup
	sending.Go(func() { c.send(host) })
	c.receive(host)
	host.Close()
	// These fail only if the client has been given up.
	_ = c.conn.SetReadDeadline(time.Unix(1, 0))
	sending.Wait()
	_ = c.conn.SetReadDeadline(time.Time{})
}

// send leaves it to receive to notice that the host is lost.
func (c *Client) send(host wire.Duplex) {
	if _, err := host.Write(c.request); err != nil {
		return
	}
	for buf := make([]byte, maxKept); ; {
		n, err := c.conn.Read(buf)
		if errors.Is(err, io.EOF) && !c.hasLeft() {
			return // the host would take an end for a cancellation
		} else if err != nil {
			_ = host.CloseWrite()
			return
		}
		if c.request != nil && len(c.request)+n <= maxKept {
			c.request = append(c.request, buf[:n]...)
		} else {
			c.request = nil
		}
		if _, err := host.Write(buf[:n]); err != nil {
			return
		}
	}
}

func (c *Client) receive(host wire.Duplex) {
	for buf := make([]byte, maxKept); ; {
		n, err := host.Read(buf)
		if n > 0 {
			if string(buf[:n]) != interim {
				c.answered.Store(true)
			}
			_, err = c.conn.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}
