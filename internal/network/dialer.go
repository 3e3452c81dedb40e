package network

import (
	"net"
	"net/netip"
	"syscall"
)

// Dialer is for connections that the server makes on a user's word, such as to a
// webhook. It refuses every address that a guest could not reach.
func (n *Network) Dialer() *net.Dialer {
	return &net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		addr, err := netip.ParseAddrPort(address)
		if err != nil {
			return err
		}
		return n.policy.decide(addr.Addr())
	}}
}
