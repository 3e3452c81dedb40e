package network

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"net"
	"net/netip"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/namespace"
	"github.com/roostvm/roost/internal/wire"
)

// PeerPrefix holds the addresses of machines on private networks. It is from the
// block that RFC 1112 reserves, which neither the internet nor Docker uses.
var PeerPrefix = netip.MustParsePrefix("250.0.0.0/8")

// Peers are the machines that a guest shares a private network with. Every
// method treats any other machine as one that does not exist.
type Peers interface {
	// Joined reports whether the guest has ever been on a private network.
	Joined() bool
	// Address returns the address of the peer with this name, or the zero one.
	Address(ctx context.Context, name string) (netip.Addr, error)
	// Name returns the name of the peer at this address, or "".
	Name(ctx context.Context, addr netip.Addr) (string, error)
	// Connect wakes the peer and connects to its port.
	Connect(ctx context.Context, to netip.AddrPort) (*PeerConn, error)
}

// PeerConn is a connection to a peer.
type PeerConn struct {
	// Link leads to a peer on this host, and Far in its place to the node that has one.
	Link *PeerLink
	Far  *wire.Pipe
	// Allowed ends when the connection must be cut.
	Allowed context.Context
	// Active is called for each read in either direction, and at the end of each.
	// It must not block.
	Active func()
	// Release is called once, when the connection has ended.
	Release func()
}

// PeerAddr returns the address with a number, counted from 1, and false if
// PeerPrefix has too few. None ends in 0 or 255, which some programs refuse.
func PeerAddr(number int64) (netip.Addr, bool) {
	const hosts = 254
	block, host := (number-1)/hosts, (number-1)%hosts+1
	if number < 1 || block > math.MaxUint16 {
		return netip.Addr{}, false
	}
	return netip.AddrFrom4([4]byte{PeerPrefix.Addr().As4()[0], byte(block >> 8), byte(block), byte(host)}), true
}

// isPeerAddr reports whether addr is for private networks alone, and so is never
// dialled from the host. Some sites have hosts in reserved ranges, which stay
// within reach of a guest that has had no peers.
func (g *Gateway) isPeerAddr(addr netip.Addr) bool {
	return PeerPrefix.Contains(addr) && g.spec.Peers != nil && g.spec.Peers.Joined()
}

// forwardToPeer connects the guest to a peer, and relays until the end.
func (g *Gateway) forwardToPeer(a *attempt) {
	peer, err := g.spec.Peers.Connect(g.ctx, a.syn.key.remote)
	g.arrived(0)
	if err != nil {
		g.log(slog.LevelDebug, "connection to a peer failed", "to", a.syn.key.remote, "error", err)
		g.refuse(a.syn)
		return
	}
	defer peer.Release()
	if peer.Far != nil {
		g.forwardFar(a, peer)
		return
	}
	defer peer.Link.Close()

	// The handshake may wait for a guest that has given up.
	defer context.AfterFunc(peer.Allowed, peer.Link.reset)()
	guest := g.handshake(a)
	if guest == nil {
		return
	}
	defer guest.Close()
	r := &relay{guest: guest, remote: peer.Link.conn}
	for _, end := range []context.Context{g.ctx, peer.Link.gateway.ctx, peer.Allowed} {
		defer context.AfterFunc(end, r.abort)()
	}
	r.run(func(int) {
		peer.Active()
		peer.Link.gateway.arrived(0)
	}, func(int) {
		peer.Active()
		g.arrived(0)
	})
}

// ErrTooManyConnections says that a machine is at its limit of TCP connections.
var ErrTooManyConnections = errors.New("the machine has too many connections")

// PeerLink is the last leg of a peer's connection. It counts as one of the
// connections of the guest that it leads to.
type PeerLink struct {
	conn    *net.TCPConn
	gateway *Gateway
}

// DialAsPeer connects to a port at the guest's address, over its link, from a
// peer's address. A guest's firewall may leave it unanswered, so ctx needs a
// deadline.
func (g *Gateway) DialAsPeer(ctx context.Context, from netip.Addr, port uint16) (_ *PeerLink, err error) {
	if !g.take(g.connections) {
		return nil, ErrTooManyConnections
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.ctx, cancel)()
	dialer := net.Dialer{
		LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(from, 0)),
		Control:   control(transparent, intOption(unix.SOL_IP, unix.IP_BIND_ADDRESS_NO_PORT, 1)),
		KeepAlive: -1, // a paused guest answers no probe
	}
	conn, err := namespace.Open(filepath.Join(g.spec.Dir, gatewayFile), func() (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(GuestPrefix.Addr(), port).String())
	})
	if err != nil {
		g.connections.release()
		return nil, err
	}
	link := &PeerLink{conn: conn.(*net.TCPConn), gateway: g}
	if err := prepareGuestConn(link.conn); err != nil {
		link.Close()
		return nil, err
	}
	return link, nil
}

func (l *PeerLink) reset() { _ = l.conn.Close() }

// Close must be called once.
func (l *PeerLink) Close() {
	l.reset()
	l.gateway.connections.release()
}
