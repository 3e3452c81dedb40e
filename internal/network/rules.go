package network

import (
	"encoding/binary"
	"fmt"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// installRules replaces the rules of the calling thread's namespace with:
//
//	table ip roost {
//		chain intercept {
//			type filter hook prerouting priority mangle; policy drop
//			ip saddr GUEST meta l4proto tcp tproxy to GATEWAY:TCP accept
//			ip saddr GUEST meta l4proto udp tproxy to GATEWAY:UDP accept
//		}
//	}
//
// A tproxy rule does not match while no socket listens, so without a server
// everything is dropped. Unlike a redirect it needs no connection tracking,
// whose table all namespaces share and whose entries expire under a paused guest.
func (n *Network) installRules(tcpPort, udpPort uint16) error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return fmt.Errorf("open nftables: %w", err)
	}
	// Closing a netfilter socket waits until the kernel has freed any rules that
	// were replaced, which takes an RCU grace period.
	defer n.closing.Go(func() { _ = conn.CloseLasting() })

	conn.FlushRuleset()
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "roost"})
	chain := conn.AddChain(&nftables.Chain{
		Table:    table,
		Name:     "intercept",
		Type:     nftables.ChainTypeFilter,
		Hooknum:  nftables.ChainHookPrerouting,
		Priority: nftables.ChainPriorityMangle,
		Policy:   new(nftables.ChainPolicyDrop),
	})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: steer(unix.IPPROTO_TCP, tcpPort)})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: steer(unix.IPPROTO_UDP, udpPort)})
	if err := conn.Flush(); err != nil {
		return fmt.Errorf("install nftables rules (are the nf_tables and nft_tproxy modules available?): %w", err)
	}
	return nil
}

// steer is the rule that hands the guest's packets of one protocol to a port.
func steer(protocol byte, port uint16) []expr.Any {
	const register, portRegister = 1, 2
	return []expr.Any{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: ipSourceOffset, Len: 4},
		&expr.Cmp{Register: register, Op: expr.CmpOpEq, Data: GuestPrefix.Addr().AsSlice()},
		&expr.Meta{Register: register, Key: expr.MetaKeyL4PROTO},
		&expr.Cmp{Register: register, Op: expr.CmpOpEq, Data: []byte{protocol}},
		&expr.Immediate{Register: register, Data: GatewayAddr.AsSlice()},
		&expr.Immediate{Register: portRegister, Data: binary.BigEndian.AppendUint16(nil, port)},
		&expr.TProxy{Family: unix.NFPROTO_IPV4, TableFamily: unix.NFPROTO_IPV4, RegAddr: register, RegPort: portRegister},
		&expr.Verdict{Kind: expr.VerdictAccept},
	}
}
