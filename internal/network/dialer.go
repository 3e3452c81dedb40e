package network

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"
)

// Dialer is for connections that the server makes on a user's word, such as to a
// webhook. It asks the guests' name servers, and refuses every address that a guest
// could not reach.
func (n *Network) Dialer() *net.Dialer {
	return &net.Dialer{Timeout: dialTimeout, Resolver: n.chosenResolver(), Control: func(_, address string, _ syscall.RawConn) error {
		addr, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return n.policy.decide(addr.Addr())
	}}
}

// chosenResolver asks Config.Resolvers in turn. It is nil, which is the host's, without any.
func (n *Network) chosenResolver() *net.Resolver {
	servers := n.config.Resolvers
	if len(servers) == 0 {
		return nil
	}
	var turn atomic.Uint64
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, protocol, _ string) (net.Conn, error) {
		return n.uplink.dial(ctx, protocol, servers[(turn.Add(1)-1)%uint64(len(servers))])
	}}
}
