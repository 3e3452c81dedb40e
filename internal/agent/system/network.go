package system

import (
	"fmt"
	"net"

	"github.com/vishvananda/netlink"

	"github.com/roostvm/roost/internal/wire"
)

// configureNetwork brings up a VM's interfaces. It may be repeated.
func configureNetwork(n wire.Network) error {
	if _, err := bringUp("lo"); err != nil || !n.Address.IsValid() {
		return err
	}
	eth, err := bringUp("eth0")
	if err != nil {
		return err
	}
	if n.MTU > 0 {
		if err := netlink.LinkSetMTU(eth, n.MTU); err != nil {
			return fmt.Errorf("set the MTU: %w", err)
		}
	}
	ip := n.Address.Addr()
	address := &net.IPNet{IP: ip.AsSlice(), Mask: net.CIDRMask(n.Address.Bits(), ip.BitLen())}
	if err := netlink.AddrReplace(eth, &netlink.Addr{IPNet: address}); err != nil {
		return fmt.Errorf("set the address: %w", err)
	}
	if err := netlink.RouteReplace(&netlink.Route{LinkIndex: eth.Attrs().Index, Gw: n.Gateway.AsSlice()}); err != nil {
		return fmt.Errorf("set the default route: %w", err)
	}
	return nil
}

func bringUp(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkSetUp(link)
	}
	if err != nil {
		return nil, fmt.Errorf("bring up %s: %w", name, err)
	}
	return link, nil
}
