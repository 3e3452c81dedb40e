package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/namespace"
)

const dialTimeout = 30 * time.Second

// uplink is the namespace from which guests' traffic leaves.
type uplink struct {
	path   string
	routes *netlink.Handle
}

func openUplink(path string) (*uplink, error) {
	routes, err := namespace.Open(path, func() (*netlink.Handle, error) {
		return netlink.NewHandle(unix.NETLINK_ROUTE)
	})
	if err != nil {
		return nil, fmt.Errorf("open the host's routing table: %w", err)
	}
	return &uplink{path: path, routes: routes}, nil
}

func (u *uplink) close() { u.routes.Close() }

// isHost reports whether a packet for addr would reach the host itself. One
// route lookup is never stale, and unlike a list of the interfaces' addresses
// it covers broadcast addresses and whole ranges that are routed as local.
func (u *uplink) isHost(addr netip.Addr) (bool, error) {
	routes, err := u.routes.RouteGet(addr.AsSlice())
	if err != nil {
		return false, fmt.Errorf("find a route to %s: %w", addr, err)
	}
	return slices.ContainsFunc(routes, func(r netlink.Route) bool { return r.Type != unix.RTN_UNICAST }), nil
}

// dial connects to addr without judging it.
func (u *uplink) dial(ctx context.Context, protocol string, addr netip.AddrPort) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	return namespace.Open(u.path, func() (net.Conn, error) {
		return dialer.DialContext(ctx, protocol, addr.String())
	})
}
