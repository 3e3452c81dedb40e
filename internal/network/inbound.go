package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/namespace"
)

// Dial connects to a port at the guest's address, over its link. Closing the
// gateway resets the connection. A guest's firewall may leave it unanswered, so
// ctx needs a deadline.
func (g *Gateway) Dial(ctx context.Context, port uint16) (net.Conn, error) {
	// The gateway's rules pass the guest's packets only to a transparent socket. A
	// paused guest answers no keepalive probe.
	dialer := net.Dialer{Control: control(transparent), KeepAlive: -1}
	conn, err := namespace.Open(filepath.Join(g.spec.Dir, gatewayFile), func() (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(GuestPrefix.Addr(), port).String())
	})
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)
	return &inbound{Conn: tcp, release: context.AfterFunc(g.ctx, func() {
		resetOnClose(tcp, true)
		tcp.Close()
	})}, nil
}

// Hush drops all that is sent to the guest until release is called. TCP sends it
// again later.
func (g *Gateway) Hush() (release func() error, err error) {
	path := filepath.Join(g.spec.Dir, gatewayFile)
	if err := namespace.Do(path, func() error { return netlink.RouteReplace(hushRoute()) }); err != nil {
		return nil, fmt.Errorf("hold back the guest's traffic: %w", err)
	}
	return func() error { return namespace.Do(path, endHush) }, nil
}

func hushRoute() *netlink.Route {
	return &netlink.Route{Dst: netlink.NewIPNet(GuestPrefix.Addr().AsSlice()), Type: unix.RTN_BLACKHOLE}
}

// endHush acts on the calling thread's namespace.
func endHush() error {
	if err := netlink.RouteDel(hushRoute()); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("let the guest's traffic through again: %w", err)
	}
	return nil
}

type inbound struct {
	net.Conn
	release func() bool
}

func (c *inbound) Close() error {
	c.release()
	return c.Conn.Close()
}
