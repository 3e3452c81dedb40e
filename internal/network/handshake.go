package network

import (
	"errors"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A listener would finish the guest's handshake before the gateway knows
// whether the far end answers. Every port would then look open, and a client
// would never go on to a name's next address. So the listener ignores the
// guest's SYN and a raw socket reads it. The gateway dials, and then either
// replays the SYN to the listener or answers it as a closed port would.

// handshakeTimeout is how long a dialled connection waits for a guest that may
// have given up on it.
const handshakeTimeout = 30 * time.Second

// attempt is one connection of the guest's, from its SYN to its end. It stays
// on record that long so that a late copy of the SYN does not dial again.
type attempt struct {
	syn syn
	// repeated signals that the guest has sent the SYN again.
	repeated chan struct{}
	accepted chan *net.TCPConn
}

// receiveSYN starts on the guest's next connection.
func (g *Gateway) receiveSYN() error {
	buf, err := whenReadable(g.sockets.rawTCP, unix.Read)
	if err != nil {
		return err
	}
	s, ok := parseSYN(buf.bytes())
	buf.release()
	if !ok || g.noteRepeat(s) {
		return nil
	}
	slots, serve := g.connections, g.forwardConnection
	switch {
	case g.isPeerAddr(s.key.remote.Addr()):
		serve = g.forwardToPeer
	case s.key.remote.Port() == dnsPort:
		slots, serve = g.queries, g.serveQueryStream
	case s.key.remote.Addr() == GatewayAddr:
		serve = g.serveLocal
	}
	if !g.take(slots) {
		g.refuse(s)
		return nil
	}
	a := g.record(s)
	g.workers.Go(func() {
		defer slots.release()
		defer g.forget(a)
		serve(a)
	})
	return nil
}

// noteRepeat reports whether s belongs to an attempt on record, and tells it.
func (g *Gateway) noteRepeat(s syn) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	a, ok := g.attempts[s.key]
	if !ok || a.syn.sequence != s.sequence {
		return false
	}
	offer(a.repeated, struct{}{})
	return true
}

// record displaces any earlier attempt between the same ports.
func (g *Gateway) record(s syn) *attempt {
	a := &attempt{syn: s, repeated: make(chan struct{}, 1), accepted: make(chan *net.TCPConn, 1)}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.attempts[s.key] = a
	return a
}

func (g *Gateway) forget(a *attempt) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.attempts[a.syn.key] == a {
		delete(g.attempts, a.syn.key)
	}
	select {
	case late := <-a.accepted:
		_ = late.Close()
	default:
	}
}

// refuse makes the guest's connect fail. If the segment is lost, the guest
// repeats its SYN.
func (g *Gateway) refuse(s syn) {
	_ = sendRaw(g.sockets.rawTCP, s.key.remote.Addr(), GuestPrefix.Addr(), s.refusal())
}

// handshake lets the guest's connect succeed and returns the connection, or nil
// if the guest does not follow through.
func (g *Gateway) handshake(a *attempt) *net.TCPConn {
	timeout := time.After(handshakeTimeout)
	for {
		_ = sendRaw(g.sockets.rawTCP, GuestPrefix.Addr(), a.syn.key.remote.Addr(), a.syn.replay())
		select {
		case <-a.repeated:
		case guest := <-a.accepted:
			return guest
		case <-timeout:
			return nil
		case <-g.ctx.Done():
			return nil
		}
	}
}

// acceptConnection gives the next finished handshake to its attempt.
func (g *Gateway) acceptConnection() error {
	guest, err := g.sockets.tcp.AcceptTCP()
	if err != nil {
		return err
	}
	if err := prepareGuestConn(guest); err != nil {
		return errors.Join(err, guest.Close())
	}
	key := flowKey{
		guestPort: guest.RemoteAddr().(*net.TCPAddr).AddrPort().Port(),
		remote:    guest.LocalAddr().(*net.TCPAddr).AddrPort(),
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if a, ok := g.attempts[key]; ok && offer(a.accepted, guest) {
		return nil
	}
	return guest.Close()
}

// offer sends value if ch has room, and reports whether it did.
func offer[T any](ch chan<- T, value T) bool {
	select {
	case ch <- value:
		return true
	default:
		return false
	}
}
