package gvisor

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/process"
)

// The commands that start a sandbox also give it its network, which a spare needs before
// them. So the driver makes that call, with what runsc's flags default to.
const (
	fifoQueue    = 1
	socketBuffer = 4 << 20
)

// networkOptions is the argument of runsc's call that sets up a sandbox's network.
type networkOptions struct {
	LoopbackLinks    []guestDevice
	FDBasedLinks     []guestDevice
	Defaultv4Gateway struct {
		Route route
		Name  string
	}
}

type guestDevice struct {
	Name      string
	Addresses []address
	Routes    []route

	// A loopback has none of the rest.
	MTU               int              `json:",omitzero"`
	LinkAddress       net.HardwareAddr `json:",omitzero"`
	Neighbors         []neighbor       `json:",omitzero"`
	GSOMaxSize        uint32           `json:",omitzero"`
	RXChecksumOffload bool             `json:",omitzero"`
	QDisc             int              `json:",omitzero"`
	NumChannels       int              `json:",omitzero"`
}

type address struct {
	Address   net.IP
	PrefixLen int
}

type route struct {
	Destination net.IPNet
	Gateway     net.IP
}

type neighbor struct {
	IP           net.IP
	HardwareAddr net.HardwareAddr
}

// handOverLink gives the sandbox the devices of a network namespace.
func (in *instance) handOverLink(ctx context.Context, namespace string) error {
	var (
		options networkOptions
		sockets []*os.File
	)
	defer func() {
		for _, socket := range sockets {
			socket.Close()
		}
	}()
	ns, err := os.Open(namespace)
	if err != nil {
		return err
	}
	defer ns.Close()
	err = process.OnSpareThread(func() error {
		if err := unix.Setns(int(ns.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		h, err := netlink.NewHandle(unix.NETLINK_ROUTE)
		if err != nil {
			return err
		}
		defer h.Close()
		links, err := h.LinkList()
		for _, link := range links {
			if link.Attrs().Flags&net.FlagUp == 0 { // a tunnel module gives each namespace a device
				continue
			}
			socket, err := options.take(h, link)
			if err != nil {
				return fmt.Errorf("%s: %w", link.Attrs().Name, err)
			} else if socket != nil {
				sockets = append(sockets, socket)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	described, err := in.files.asFirstFound(options)
	if err != nil {
		return err
	}
	wait, err := in.control.call(ctx, "Network.CreateLinksAndRoutes", described, nil, sockets...)
	if err != nil {
		return err
	}
	return wait()
}

// asFirstFound returns the options of the run's first sandbox. One that was given up has
// taken the link's addresses with it, and so the routes.
func (f files) asFirstFound(now networkOptions) (json.RawMessage, error) {
	if first, err := os.ReadFile(f.devices()); !errors.Is(err, fs.ErrNotExist) {
		return first, err
	}
	if now.Defaultv4Gateway.Name == "" {
		return nil, errors.New("the link has no route to its gateway")
	}
	described, err := json.Marshal(now)
	if err != nil {
		return nil, err
	}
	return described, os.WriteFile(f.devices(), described, 0o600)
}

// take adds a device. Unless that is the loopback, it returns a socket for its packets, and
// removes its addresses, or the host would answer for the guest.
func (o *networkOptions) take(h *netlink.Handle, link netlink.Link) (*os.File, error) {
	attrs := link.Attrs()
	addresses, err := h.AddrList(link, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	d := guestDevice{Name: attrs.Name}
	for _, a := range addresses {
		bits, _ := a.Mask.Size()
		d.Addresses = append(d.Addresses, address{a.IP, bits})
		d.Routes = append(d.Routes, route{Destination: net.IPNet{IP: a.IP.Mask(a.Mask), Mask: a.Mask}})
	}
	if attrs.Flags&net.FlagLoopback != 0 {
		o.LoopbackLinks = append(o.LoopbackLinks, d)
		return nil, nil
	}

	routes, routesErr := h.RouteList(link, netlink.FAMILY_V4)
	for _, r := range routes {
		if r.Gw != nil {
			o.Defaultv4Gateway.Name = d.Name
			o.Defaultv4Gateway.Route = route{net.IPNet{IP: net.IPv4zero, Mask: net.CIDRMask(0, 32)}, r.Gw}
		}
	}
	neighbors, err := h.NeighList(attrs.Index, netlink.FAMILY_V4)
	for _, n := range neighbors {
		if n.State == netlink.NUD_PERMANENT {
			d.Neighbors = append(d.Neighbors, neighbor{n.IP, n.HardwareAddr})
		}
	}
	for _, a := range addresses {
		err = errors.Join(err, h.AddrDel(link, &a))
	}
	if err := errors.Join(routesErr, err); err != nil {
		return nil, err
	}
	d.MTU, d.LinkAddress, d.GSOMaxSize = attrs.MTU, attrs.HardwareAddr, attrs.GSOMaxSize
	d.RXChecksumOffload, d.QDisc, d.NumChannels = true, fifoQueue, 1
	o.FDBasedLinks = append(o.FDBasedLinks, d)
	return packetSocket(attrs.Index)
}

// packetSocket carries all the packets of a device, with the header that lets them be
// larger than its MTU.
func packetSocket(device int) (*os.File, error) {
	// With a protocol here, the bind would wait for the kernel's RCU grace period.
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open a packet socket: %w", err)
	}
	all := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
	err = errors.Join(
		unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1),
		unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: all, Ifindex: device}))
	if err != nil {
		unix.Close(fd)
		return nil, fmt.Errorf("set up a packet socket: %w", err)
	}
	for forced, capped := range map[int]int{unix.SO_RCVBUFFORCE: unix.SO_RCVBUF, unix.SO_SNDBUFFORCE: unix.SO_SNDBUF} {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, forced, socketBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, capped, socketBuffer) // a small buffer is only slower
		}
	}
	return os.NewFile(uintptr(fd), "packets"), nil
}
