package agent

import (
	"errors"
	"math"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/agent/listening"
	"github.com/roostvm/roost/internal/wire"
)

// dialTimeout is within the 10 seconds that the SDKs wait for a connection.
const dialTimeout = 8 * time.Second

func (s *Server) dialPart() part {
	return part{handlers: map[wire.Op]handler{wire.OpDial: withArgs(s.dial)}}
}

func (s *Server) dial(c *call, to wire.Dial) error {
	conn, err := s.dialAfterContainers(to)
	if err != nil {
		return err
	}
	return c.carry(conn, struct{}{})
}

func dialTCP(to wire.Dial) (*net.TCPConn, error) {
	switch {
	case to.Port < 1 || to.Port > math.MaxUint16:
		return nil, errno.New(unix.EINVAL, "%d is not a port", to.Port)
	case isSelf(to.Host):
		return dialSelf(to.Port)
	}
	return dialHost(to.Host, to.Port)
}

func isSelf(host string) bool { return host == "" || host == "localhost" }

// dialSelf reaches a port whichever of the guest's addresses it is bound to.
func dialSelf(port int) (*net.TCPConn, error) {
	conn, err := dialHost("127.0.0.1", port)
	if !errors.Is(err, unix.ECONNREFUSED) {
		return conn, err
	}
	if conn, err := dialHost("::1", port); err == nil {
		return conn, nil
	}
	if addresses := listening.Addresses(port); len(addresses) > 0 && !addresses[0].IsUnspecified() {
		if conn, err := dialHost(addresses[0].String(), port); err == nil {
			return conn, nil
		}
	}
	return nil, errno.New(unix.ECONNREFUSED, "nothing listens on port %d in the machine", port)
}

func dialHost(host string, port int) (*net.TCPConn, error) {
	// Keepalives would cost system calls, and the peer is on this side of the gateway.
	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1}
	address := net.JoinHostPort(host, strconv.Itoa(port))
	conn, err := dialer.Dial("tcp", address)
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return nil, errno.New(unix.ETIMEDOUT, "%s did not answer within %s", address, dialTimeout)
	} else if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}
