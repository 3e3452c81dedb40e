package network

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/namespace"
)

const (
	vethName      = "veth0"
	guestLinkName = "eth0"
	// loopbackIndex is the same in every namespace.
	loopbackIndex = 1
)

// linkEnd is one end of the link between a guest and its gateway.
type linkEnd struct {
	addr netip.Addr
	mac  string
}

var (
	guestEnd   = linkEnd{GuestPrefix.Addr(), GuestMAC}
	gatewayEnd = linkEnd{GatewayAddr, gatewayMAC}
)

func (e linkEnd) hardwareAddr() net.HardwareAddr {
	mac, _ := net.ParseMAC(e.mac) // a constant
	return mac
}

// createLink makes the namespaces in spec.Dir and the devices in them.
func createLink(spec Spec) error {
	gateway := filepath.Join(spec.Dir, gatewayFile)
	if spec.Tap {
		return createNamespace(gateway, func(h *netlink.Handle) error {
			if err := addTap(h, spec.TapOwner); err != nil {
				return err
			}
			return configureGateway(h, TapName)
		})
	}
	return createNamespace(gateway, func(h *netlink.Handle) error {
		err := createNamespace(filepath.Join(spec.Dir, guestFile), func(h *netlink.Handle) error {
			if err := addVeth(h, gateway); err != nil {
				return err
			}
			return configureGuest(h)
		})
		if err != nil {
			return err
		}
		return configureGateway(h, vethName)
	})
}

// createNamespace makes a namespace with its loopback up, and runs setup inside it.
func createNamespace(path string, setup func(*netlink.Handle) error) error {
	return namespace.Create(path, func() error {
		h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
		if err != nil {
			return fmt.Errorf("open netlink: %w", err)
		}
		defer h.Close()
		if err := h.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
			return fmt.Errorf("bring up the loopback: %w", err)
		}
		return setup(h)
	})
}

func addTap(h *netlink.Handle, owner int) error {
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: TapName},
		Mode:      netlink.TUNTAP_MODE_TAP,
		Flags:     netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR,
		Owner:     uint32(owner),
		Group:     uint32(owner),
	}
	if err := h.LinkAdd(tap); err != nil {
		return fmt.Errorf("add a tap device (is the tun module loaded?): %w", err)
	}
	if err := h.LinkSetHardwareAddr(tap, gatewayEnd.hardwareAddr()); err != nil {
		return fmt.Errorf("set the tap's hardware address: %w", err)
	}
	return nil
}

// addVeth makes each end in its own namespace, since moving a device waits for
// the kernel's RCU grace period.
func addVeth(h *netlink.Handle, gateway string) error {
	peer, err := os.Open(gateway)
	if err != nil {
		return err
	}
	defer peer.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = guestLinkName, MTU, guestEnd.hardwareAddr()
	// With more queues, the kernel makes one per CPU and then waits while it
	// shrinks them to one.
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	err = h.LinkAdd(&netlink.Veth{
		LinkAttrs:        attrs,
		PeerName:         vethName,
		PeerHardwareAddr: gatewayEnd.hardwareAddr(),
		PeerNamespace:    netlink.NsFd(peer.Fd()),
	})
	if err != nil {
		return fmt.Errorf("add a veth pair (is the veth module available?): %w", err)
	}
	return nil
}

func configureGuest(h *netlink.Handle) error {
	index, err := configureEnd(h, guestLinkName, guestEnd, gatewayEnd)
	if err != nil {
		return err
	}
	if err := h.RouteAdd(&netlink.Route{LinkIndex: index, Gw: GatewayAddr.AsSlice()}); err != nil {
		return fmt.Errorf("add the guest's default route: %w", err)
	}
	return nil
}

// configureGateway makes every address but the guest's a local one, so that
// the kernel delivers the guest's packets where it would otherwise route them.
func configureGateway(h *netlink.Handle, name string) error {
	if _, err := configureEnd(h, name, gatewayEnd, guestEnd); err != nil {
		return err
	}
	err := h.RouteAdd(&netlink.Route{
		LinkIndex: loopbackIndex,
		Dst:       &net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)},
		Type:      unix.RTN_LOCAL,
		Scope:     netlink.SCOPE_HOST,
		Table:     unix.RT_TABLE_MAIN,
	})
	if err != nil {
		return fmt.Errorf("add the gateway's local route: %w", err)
	}
	return nil
}

// configureEnd brings a device up and returns its index. The neighbour entry is
// permanent because a paused guest answers no ARP request.
func configureEnd(h *netlink.Handle, name string, self, peer linkEnd) (int, error) {
	link, err := h.LinkByName(name)
	if err != nil {
		return 0, fmt.Errorf("find %s: %w", name, err)
	}
	addr := &net.IPNet{IP: self.addr.AsSlice(), Mask: net.CIDRMask(GuestPrefix.Bits(), 32)}
	if err := h.AddrAdd(link, &netlink.Addr{IPNet: addr}); err != nil {
		return 0, fmt.Errorf("address %s: %w", name, err)
	}
	if err := h.LinkSetUp(link); err != nil {
		return 0, fmt.Errorf("bring up %s: %w", name, err)
	}
	err = h.NeighAdd(&netlink.Neigh{
		LinkIndex:    link.Attrs().Index,
		State:        netlink.NUD_PERMANENT,
		IP:           peer.addr.AsSlice(),
		HardwareAddr: peer.hardwareAddr(),
	})
	if err != nil {
		return 0, fmt.Errorf("add the neighbour of %s: %w", name, err)
	}
	return link.Attrs().Index, nil
}
