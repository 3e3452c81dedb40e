package network

import (
	"context"
	"net"
	"net/netip"
)

// PeerPrefix holds the addresses of machines on private networks. It is from the
// block that RFC 1112 reserves, which neither the internet nor Docker uses.
var PeerPrefix = netip.MustParsePrefix("250.0.0.0/8")

// Peers are the machines that a guest shares a private network with. Every
// method treats any other machine as one that does not exist.
type Peers interface {
	// Address returns the address of the peer with this name.
	Address(name string) (netip.Addr, bool)
	// Name returns the name of the peer at this address.
	Name(addr netip.Addr) (string, bool)
	// Connect wakes the peer and connects to its port.
	Connect(ctx context.Context, to netip.AddrPort) (*PeerConn, error)
}

// PeerConn is a connection to a peer.
type PeerConn struct {
	Conn *net.TCPConn
	// Allowed ends when the connection must be cut.
	Allowed context.Context
	// Sent is told of each read on its way to the peer, and Received of each read
	// from it. The end of a direction is a read of 0. Neither may block.
	Sent, Received func(n int)
	// Release is called once, when the connection has ended.
	Release func()
}

// isPeerAddr reports whether addr is for private networks alone. Such an address
// is never dialled from the host, whatever the egress policy says.
func isPeerAddr(addr netip.Addr) bool { return PeerPrefix.Contains(addr) }

// forwardToPeer connects the guest to a peer, and relays until the end.
func (g *Gateway) forwardToPeer(a *attempt) {
	if g.spec.Peers == nil || !isPeerAddr(a.syn.key.remote.Addr()) {
		g.refuse(a.syn)
		return
	}
	peer, err := g.spec.Peers.Connect(g.ctx, a.syn.key.remote)
	g.arrived(0)
	if err != nil {
		g.refuse(a.syn)
		return
	}
	defer peer.Release()
	defer peer.Conn.Close()

	guest := g.handshake(a)
	if guest == nil {
		return
	}
	defer guest.Close()
	r := &relay{guest: guest, remote: peer.Conn}
	defer context.AfterFunc(g.ctx, r.abort)()
	defer context.AfterFunc(peer.Allowed, r.abort)()
	r.run(peer.Sent, func(n int) {
		peer.Received(n)
		g.arrived(0)
	})
}
