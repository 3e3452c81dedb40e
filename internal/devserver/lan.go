package devserver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"

	"github.com/roostvm/roost/internal/network/namespace"
)

// The addresses of a cluster's services. They lie in no private range, so only the cluster's
// own rules keep guests from them.
const (
	DatabaseAddr = "198.51.100.2"
	StoreAddr    = "198.51.100.3"
)

const (
	bridge, uplink = "bridge", "eth0"
	firstNodeOctet = 11
)

// lan is a bridge in a namespace of its own, which also has the services' addresses.
type lan struct{ dir string }

func (l lan) hub() string { return filepath.Join(l.dir, "hub") }

func (l lan) create() error {
	return namespace.Create(l.hub(), func() error {
		// Left to itself, a bridge changes its hardware address as hosts come and go.
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.HardwareAddr = bridge, net.HardwareAddr{2, 0, 0, 0, 0, 1}
		if err := netlink.LinkAdd(&netlink.Bridge{LinkAttrs: attrs}); err != nil {
			return fmt.Errorf("add a bridge: %w", err)
		}
		return errors.Join(bringUp("lo"), bringUp(bridge, DatabaseAddr, StoreAddr))
	})
}

// host is one namespace on the bridge, where its port has its name.
type host struct {
	lan
	name, addr string
}

func (h host) namespace() string { return filepath.Join(h.dir, h.name) }

func (h host) create() error {
	hub, err := os.Open(h.hub())
	if err != nil {
		return err
	}
	defer hub.Close()
	err = namespace.Create(h.namespace(), func() error {
		veth := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: h.name, PeerNamespace: netlink.NsFd(hub.Fd())}
		veth.Name = uplink
		if err := netlink.LinkAdd(veth); err != nil {
			return fmt.Errorf("add a veth pair: %w", err)
		}
		return errors.Join(bringUp("lo"), bringUp(uplink, h.addr))
	})
	if err != nil {
		return err
	}
	return errors.Join(h.plug(true), namespace.Do(h.hub(), func() error { return bringUp(h.name) }))
}

// plug says whether the bridge passes the host's packets. Without it they vanish.
func (h host) plug(in bool) error {
	return namespace.Do(h.hub(), func() error {
		port, err := netlink.LinkByName(h.name)
		master, masterErr := netlink.LinkByName(bridge)
		if err := errors.Join(err, masterErr); err != nil {
			return err
		} else if !in {
			return netlink.LinkSetNoMaster(port)
		}
		return netlink.LinkSetMaster(port, master)
	})
}

// lose makes the host's packets for one address vanish, or arrive again.
func (h host) lose(addr string, lost bool) error {
	return namespace.Do(h.namespace(), func() error {
		link, err := netlink.LinkByName(uplink)
		if err != nil {
			return err
		}
		nobody := &netlink.Neigh{LinkIndex: link.Attrs().Index, IP: net.ParseIP(addr), State: netlink.NUD_PERMANENT, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 2}}
		if lost {
			return netlink.NeighSet(nobody)
		} else if err := netlink.NeighDel(nobody); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		return nil
	})
}

func bringUp(device string, addrs ...string) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return fmt.Errorf("find %s: %w", device, err)
	}
	for _, addr := range addrs {
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(addr), Mask: net.CIDRMask(24, 32)}}); err != nil {
			return fmt.Errorf("address %s: %w", device, err)
		}
	}
	return netlink.LinkSetUp(link)
}

func dialIn(ctx context.Context, path, network, address string) (net.Conn, error) {
	if _, err := netip.ParseAddrPort(address); err != nil {
		// A name would be looked up, and perhaps dialled, from outside.
		return nil, fmt.Errorf("dial %s: a test cluster takes only numeric addresses", address)
	}
	return namespace.Open(path, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
}
