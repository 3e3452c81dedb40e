package tcp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxConnections bounds those of all of a machine's ports together. It is half
	// of what a machine takes, so that strangers cannot shut out its URL and proxy.
	maxConnections = 512
	// portPatience is how long a connection waits for the guest's port to open, and
	// answerLimit how long for the guest altogether.
	portPatience, answerLimit = 30 * time.Second, time.Minute
	// The pauses after a failure to listen, and to accept.
	listenRetry, acceptRetry = time.Second, 100 * time.Millisecond
)

// port is one published port.
type port struct {
	machine.PublishedPort
	server *Server
	slots  chan struct{}   // one for each connection; shared by the machine's ports
	open   context.Context // ends under mu
	cancel context.CancelFunc

	mu       sync.Mutex
	listener *net.TCPListener // nil while the host's port cannot be had
	conns    map[*net.TCPConn]struct{}
	problem  string
	unheard  error // why there is no listener
}

func (s *Server) newPort(record machine.PublishedPort) *port {
	p := &port{PublishedPort: record, server: s, conns: map[*net.TCPConn]struct{}{}}
	if siblings := s.portsOf(record.MachineID); len(siblings) > 0 {
		p.slots = siblings[0].slots
	} else {
		p.slots = make(chan struct{}, maxConnections)
	}
	p.open, p.cancel = context.WithCancel(context.Background())
	return p
}

func (p *port) is(other *port) bool { return p == other }

func (p *port) status() machine.PortStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := machine.PortStatus{PublishedPort: p.PublishedPort, Listening: p.listener != nil, Problem: p.problem}
	if p.unheard != nil && p.server.cluster == nil { // or else a survey tells, with the node's name
		status.Problem = p.unheard.Error()
	}
	return status
}

func (p *port) setProblem(problem string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problem = problem
}

func (p *port) boundPort() uint16 { return p.listener.Addr().(*net.TCPAddr).AddrPort().Port() }

// listen does nothing if the port listens already, or has been closed.
func (p *port) listen() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.listener != nil || p.open.Err() != nil {
		return nil
	}
	network := "tcp"
	if p.Host.Addr().Is4() {
		network = "tcp4" // or 0.0.0.0 would open every IPv6 address too
	}
	listener, err := net.ListenTCP(network, net.TCPAddrFromAddrPort(p.Host))
	if err != nil {
		p.unheard = p.explainListen(err)
		return p.unheard
	}
	p.listener, p.unheard = listener, nil
	return nil
}

func (p *port) explainListen(err error) error {
	switch cause, _ := errors.AsType[syscall.Errno](err); cause {
	case syscall.EADDRINUSE:
		return fault.New(fault.Conflict, "another program on the host listens on %s; stop it, or choose another port", p.Host)
	case syscall.EADDRNOTAVAIL, syscall.EAFNOSUPPORT, syscall.EINVAL:
		return fault.New(fault.Invalid, "%s is not an address of the host; name one that is, or 0.0.0.0 for all", p.Host.Addr())
	default:
		return fault.New(fault.Internal, "the host cannot listen on %s: %v", p.Host, cause)
	}
}

// close resets the connections, so that not even what the kernel holds goes out.
func (p *port) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel()
	if p.listener != nil {
		p.listener.Close()
	}
	for conn := range p.conns {
		_ = wire.Abort(conn) // it may have been closed
	}
}

// pause reports whether the port is still open after a wait.
func (p *port) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-p.open.Done():
		return false
	}
}

// run serves until the port is closed.
func (p *port) run() {
	for p.listen() != nil {
		if !p.pause(listenRetry) {
			return
		}
	}
	var relays sync.WaitGroup
	defer relays.Wait()
	for p.open.Err() == nil {
		conn, err := p.listener.AcceptTCP()
		switch {
		case err != nil:
			p.pause(acceptRetry) // closed, or out of descriptors
		case p.admit(conn):
			relays.Go(func() { p.relay(conn) })
		default:
			_ = wire.Abort(conn) // nobody is there to tell
		}
	}
}

// admit takes a slot for a connection, which dismiss gives back.
func (p *port) admit(conn *net.TCPConn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.takeSlotLocked() {
		return false
	}
	p.conns[conn] = struct{}{}
	return true
}

func (p *port) takeSlotLocked() bool {
	if p.open.Err() != nil {
		return false
	}
	select {
	case p.slots <- struct{}{}:
		return true
	default:
		p.problem = fmt.Sprintf("the machine's published ports had %d connections, which is the limit", maxConnections)
		return false
	}
}

func (p *port) dismiss(conn *net.TCPConn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, conn)
	<-p.slots
}

func (p *port) relay(conn *net.TCPConn) {
	defer p.dismiss(conn)
	wire.ResetOnExit(conn)
	connect := p.connect
	if p.server.cluster != nil {
		connect = p.reach
	}
	inner, err := connect()
	if err != nil {
		_ = wire.Abort(conn) // a reset is all that TCP can say
		return
	}
	p.splice(client{conn}, inner)
}

func (p *port) splice(outer, inner wire.Duplex) {
	p.setProblem("")
	defer context.AfterFunc(p.open, func() { _ = wire.Abort(inner) })()
	wire.Splice(outer, inner)
}

// connect leads into a machine of this node, and keeps the reason if it cannot.
func (p *port) connect() (_ wire.Duplex, err error) {
	defer func() {
		if err != nil {
			p.setProblem(p.explainConnect(err))
		}
	}()
	lease, err := p.server.machines.UsePort(p.open, p.PublishedPort)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(p.open, answerLimit)
	defer cancel()
	inner, err := lease.Connect(ctx, machine.Target{Port: p.Port, Patience: portPatience})
	if err != nil {
		lease.Release()
		return nil, err
	}
	return inner, nil
}

// explainConnect keeps details of the host out of what a user sees.
func (p *port) explainConnect(err error) string {
	if e, ok := errors.AsType[*fault.Error](err); ok {
		return e.Message
	}
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return e.Message
	}
	if p.open.Err() == nil {
		p.server.log.Warn("cannot connect to a published port", "machine", p.Machine.Name, "port", p.Port, "error", err)
	}
	return "the machine did not answer"
}

// client is a connection from outside.
type client struct{ *net.TCPConn }

// AwaitHangUp returns once a client that has no more to say is found to be gone,
// at the latest by a keepalive. It would otherwise keep the machine awake for as
// long as the guest ignores the end of the data.
func (c client) AwaitHangUp() {
	raw, err := c.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Read(func(fd uintptr) bool { // fails if the connection is closed here
		_, err := syscall.Getpeername(int(fd))
		return err != nil
	})
}
