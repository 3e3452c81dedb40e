package ssh

import (
	"context"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	gossh "golang.org/x/crypto/ssh"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxListeners bounds a connection's remote forwards.
	maxListeners = 64
	// maxReturning bounds the connections that a guest has open towards one client. One more
	// waits for returningPatience, which lets a burst through, and is then reset.
	maxReturning      = 256
	returningPatience = 2 * time.Second
	// crowdedPause is for a machine that is at its own limit of connections.
	crowdedPause = time.Second
)

// forwards has a connection's listeners, all of which are in the guest.
type forwards struct {
	returning slots
	// remote belongs to the goroutine that answers requests. Its keys are addresses as the
	// client gave them, with the port that they got.
	remote map[wire.Socket]*listener
	agent  *agentForward
}

func newForwards() forwards {
	return forwards{returning: make(slots, maxReturning), remote: map[wire.Socket]*listener{}, agent: &agentForward{}}
}

// listener leads connections from the guest to the client.
type listener struct {
	*guest.Listener
	// lease has been released: only an open connection holds the machine.
	lease *machine.Lease
	// ctx ends when no more connections are taken. Those that are open go on.
	ctx    context.Context
	cancel context.CancelFunc
}

func (c *connection) listen(ctx context.Context, lease *machine.Lease, at wire.Socket) (*listener, error) {
	inner, err := lease.Guest().Listen(ctx, at)
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: inner, lease: lease}
	l.ctx, l.cancel = context.WithCancel(c.ctx)
	context.AfterFunc(l.ctx, lease.KeepLink())
	return l, nil
}

// carryBack opens a channel for each of a listener's connections. It returns nil once the
// listener has been cancelled.
func (c *connection) carryBack(l *listener, kind string, describe func(from netip.AddrPort) []byte) error {
	defer l.Close()
	defer l.cancel()
	for full := false; ; {
		conn, from, err := l.Accept(l.ctx)
		e, refused := errors.AsType[*wire.Error](err)
		switch {
		case err == nil:
		case l.ctx.Err() != nil:
			return nil
		case refused && e.Code == "EAGAIN":
			select {
			case <-time.After(crowdedPause):
			case <-l.ctx.Done():
			}
			continue
		default:
			return err
		}
		// Those behind one that has waited in vain have waited too.
		if full = !c.forwards.returning.take() && (full || !c.forwards.returning.await(l.ctx, returningPatience)); full {
			_ = conn.Abort() // cannot fail
			continue
		}
		c.work.Go(func() {
			defer c.forwards.returning.give()
			channel, requests, err := c.secure.OpenChannel(kind, describe(from))
			if err != nil {
				_ = conn.Abort() // cannot fail
				return
			}
			c.splice(channel, requests, l.lease.Carry(conn))
		})
	}
}

// parseForward returns the address in a request for a forward, or for its end.
func parseForward(r *gossh.Request) (wire.Socket, error) {
	if strings.Contains(r.Type, "streamlocal") {
		var p struct{ Path string }
		if gossh.Unmarshal(r.Payload, &p) != nil {
			return wire.Socket{}, errMalformed
		}
		return unixSocket(p.Path)
	}
	var p struct {
		Host string
		Port uint32
	}
	if gossh.Unmarshal(r.Payload, &p) != nil {
		return wire.Socket{}, errMalformed
	}
	s, err := tcpSocket(p.Host, p.Port)
	if err == nil {
		s.Host = p.Host // the client knows the forward by its own spelling
	}
	return s, err
}

// bindAddress puts the words for hosts in RFC 4254, section 7.1, as a guest's addresses.
func bindAddress(s wire.Socket) wire.Socket {
	switch host := strings.ToLower(s.Host); {
	case s.Path != "":
	case host == "localhost":
		s.Host = "127.0.0.1"
	case host == "", host == "*":
		s.Host = "0.0.0.0"
	}
	return s
}

// forward answers a request to listen in the guest.
func (c *connection) forward(r *gossh.Request) {
	at, err := parseForward(r)
	t := c.audit(opListen, describe(bindAddress(at)), nil)
	var l *listener
	if err == nil {
		l, err = c.listenRemotely(at)
	}
	if err != nil {
		t.end(c.ctx, err)
		_ = r.Reply(false, nil) // the protocol has no place for the reason
		return
	}
	var reply []byte
	if at.Path == "" && at.Port == 0 {
		at.Port, reply = l.Port, gossh.Marshal(struct{ Port uint32 }{uint32(l.Port)})
		t.Note("port", strconv.Itoa(at.Port))
	}
	c.forwards.remote[at] = l
	t.Start()
	// The client must know of the port before its first connection.
	_ = r.Reply(true, reply)
	c.work.Go(func() {
		kind, describe := returningChannel(at)
		// As a host's reboot would, the loss of a forward ends the connection. The client
		// has no other way to learn of it.
		if err := c.carryBack(l, kind, describe); errors.Is(err, guest.ErrLost) {
			c.cut(errLost)
		} else if err != nil {
			c.cut(err)
		}
		t.end(c.ctx, c.cutShort())
	})
}

func (c *connection) listenRemotely(at wire.Socket) (*listener, error) {
	if len(c.forwards.remote) >= maxListeners {
		return nil, fault.Over(fault.Count{Limit: maxListeners, Current: maxListeners}, "a connection may have %d remote forwards", maxListeners)
	}
	if c.forwards.remote[at] != nil {
		return nil, fault.New(fault.Conflict, "that address is forwarded already")
	}
	lease, err := c.Machines.Use(c.ctx, c.machine.Ref())
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	ctx, cancel := context.WithTimeout(c.ctx, answerLimit)
	defer cancel()
	return c.listen(ctx, lease, bindAddress(at))
}

func returningChannel(at wire.Socket) (kind string, describe func(from netip.AddrPort) []byte) {
	if at.Path != "" {
		return "forwarded-streamlocal@openssh.com", func(netip.AddrPort) []byte {
			return gossh.Marshal(struct{ Path, Reserved string }{Path: at.Path})
		}
	}
	return "forwarded-tcpip", func(from netip.AddrPort) []byte {
		return gossh.Marshal(struct {
			Host       string
			Port       uint32
			OriginHost string
			OriginPort uint32
		}{at.Host, uint32(at.Port), from.Addr().String(), uint32(from.Port())})
	}
}

// cancelForward ends a forward. It does not wake the machine, which closes the socket
// when it next runs.
func (c *connection) cancelForward(r *gossh.Request) bool {
	const patience = 5 * time.Second
	at, err := parseForward(r)
	l := c.forwards.remote[at]
	if err != nil || l == nil {
		return false
	}
	delete(c.forwards.remote, at)
	l.cancel()
	if now, err := c.Machines.Get(c.ctx, c.machine.Ref()); err == nil && now.State == machine.Running {
		ctx, cancel := context.WithTimeout(c.ctx, patience)
		defer cancel()
		_ = l.Free(ctx) // it is only so that the address can be asked for again at once
	}
	return true
}

// agentForward is the one socket at which a connection's sessions reach the client's agent.
type agentForward struct {
	mu       sync.Mutex
	listener *listener
}

// agentSocket returns the socket's path. It lasts as long as the connection, or the machine's boot.
func (c *connection) agentSocket(ctx context.Context, lease *machine.Lease) (string, error) {
	a := c.forwards.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if l := a.listener; l != nil && l.ctx.Err() == nil && l.lease.Guest() == lease.Guest() {
		return l.Path, nil
	}
	l, err := c.listen(ctx, lease, wire.Socket{Private: true})
	if err != nil {
		return "", err
	}
	a.listener = l
	c.work.Go(func() {
		_ = c.carryBack(l, "auth-agent@openssh.com", func(netip.AddrPort) []byte { return nil }) // the next session listens anew
	})
	return l.Path, nil
}
