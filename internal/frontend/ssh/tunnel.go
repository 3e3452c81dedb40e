package ssh

import (
	"context"
	"io"
	"math"
	"net"
	"strconv"
	"strings"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

// The channels in which a client connects from inside the machine.
const (
	directTCP  = "direct-tcpip"
	directUnix = "direct-streamlocal@openssh.com"
)

const (
	// bootPatience is how long a machine that had to boot gets to open the port.
	bootPatience = 8 * time.Second
	// drainLimit is how long a guest gets to read what a client sent before it closed.
	drainLimit = time.Minute
	// maxAddress bounds a host's name or a socket's path.
	maxAddress = 253
)

var errMalformed = fault.New(fault.Invalid, "the request is malformed")

// serveTunnel carries one connection, which is made from inside the machine.
func (c *connection) serveTunnel(request gossh.NewChannel) {
	to, err := parseDestination(request.ChannelType(), request.ExtraData())
	t := c.audit(opProxy, describe(to), nil)
	var inner *machine.Conn
	if err == nil {
		inner, err = c.dial(to)
	}
	if err != nil {
		_ = request.Reject(gossh.ConnectionFailed, ownLine(t.end(c.ctx, err))) // the client may be gone
		return
	}
	defer inner.Close()
	channel, requests, err := request.Accept()
	if err != nil {
		t.end(c.ctx, errClientGone)
		return
	}
	c.splice(channel, requests, inner)
	t.end(c.ctx, c.cutShort())
}

// cutShort returns why the connection has ended, unless that was the client's doing.
func (c *connection) cutShort() error {
	if cause := context.Cause(c.ctx); fault.KindOf(cause) != interrupted {
		return cause
	}
	return nil
}

func parseDestination(kind string, data []byte) (wire.Socket, error) {
	if kind == directUnix {
		var p struct {
			Path     string
			Reserved []byte `ssh:"rest"`
		}
		if gossh.Unmarshal(data, &p) != nil {
			return wire.Socket{}, errMalformed
		}
		return unixSocket(p.Path)
	}
	var p struct {
		Host   string
		Port   uint32
		Origin []byte `ssh:"rest"`
	}
	if gossh.Unmarshal(data, &p) != nil {
		return wire.Socket{}, errMalformed
	}
	return tcpSocket(p.Host, p.Port)
}

func tcpSocket(host string, port uint32) (wire.Socket, error) {
	if port > math.MaxUint16 || len(host) > maxAddress || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return wire.Socket{}, fault.New(fault.Invalid, "%.80q and %d are not a host and a port", host, port)
	}
	return wire.Socket{Host: strings.ToLower(host), Port: int(port)}, nil
}

func unixSocket(path string) (wire.Socket, error) {
	if path == "" || len(path) > maxAddress || strings.ContainsRune(path, 0) {
		return wire.Socket{}, fault.New(fault.Invalid, "%.80q is not the path of a socket", path)
	}
	return wire.Socket{Path: path}, nil
}

func describe(s wire.Socket) string {
	if s.Path != "" || s == (wire.Socket{}) {
		return s.Path
	}
	return net.JoinHostPort(s.Host, strconv.Itoa(s.Port))
}

// dial wakes the machine and connects from inside it, where its egress policy holds.
func (c *connection) dial(to wire.Socket) (*machine.Conn, error) {
	before, err := c.Machines.Get(c.ctx, c.machine.Ref())
	if err != nil {
		return nil, err
	}
	lease, err := c.Machines.Use(c.ctx, c.machine.Ref())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(c.ctx, answerLimit)
	defer cancel()
	if to.Path != "" {
		defer lease.Release()
		conn, err := lease.Guest().DialUnix(ctx, to.Path)
		if err != nil {
			return nil, err
		}
		return lease.Carry(conn), nil
	}
	target := machine.Target{Host: to.Host, Port: to.Port}
	if before.State == machine.Stopped {
		target.Patience = bootPatience
	}
	conn, err := lease.Connect(ctx, target)
	if err != nil {
		lease.Release()
	}
	return conn, err
}

// splice joins a channel to a connection in the machine, until the client has closed the channel.
func (c *connection) splice(channel gossh.Channel, requests <-chan *gossh.Request, inner wire.Duplex) {
	outer := &tunnel{Channel: channel, line: c.line, closed: make(chan struct{})}
	spliced := make(chan struct{})
	abort := func() { _ = wire.Abort(inner) } // it may have been closed
	c.work.Go(func() {
		for r := range requests {
			if r.Type == abortRequest {
				abort()
			}
			_ = r.Reply(r.Type == abortRequest, nil) // the client may be gone
		}
		close(outer.closed)
		select {
		case <-spliced:
		case <-time.After(drainLimit):
			abort()
		}
	})
	defer context.AfterFunc(c.ctx, abort)()
	wire.Splice(outer, inner)
	close(spliced)
	<-outer.closed // until then the channel takes memory, so it must count
}

// tunnel is a channel as wire.Splice takes it.
type tunnel struct {
	gossh.Channel
	line   *line
	closed chan struct{}
}

// Read does not pass off a broken connection as the end of the data.
func (t *tunnel) Read(p []byte) (int, error) {
	n, err := t.Channel.Read(p)
	if err != nil && t.line.broken.Load() {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// AwaitHangUp returns when the client has closed the channel.
func (t *tunnel) AwaitHangUp() { <-t.closed }
