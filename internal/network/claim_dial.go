package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"

	"github.com/roostvm/roost/internal/network/egress"
)

// dialName is Claimed.Dial. The connection outlasts ctx, but not the gateway. If
// either policy refuses it, the error is an egress.ErrRefused.
func (g *Gateway) dialName(ctx context.Context, host string, port uint16) (net.Conn, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return g.dialAddress(ctx, "", netip.AddrPortFrom(unwrap(addr), port))
	}
	name, valid := egress.Name(host)
	if !valid || strings.HasSuffix("."+name, "."+LocalName) {
		return nil, fmt.Errorf("%.80q is not a host outside the server", host)
	}
	addrs, permitted := g.network.resolver.Lookup(ctx, g.spec.Guard, name)
	if !permitted {
		return nil, egress.ErrRefused
	}
	err := fmt.Errorf("found no address for %s", name)
	for _, addr := range addrs {
		var conn net.Conn
		if conn, err = g.dialAddress(ctx, name, netip.AddrPortFrom(addr, port)); err == nil || ctx.Err() != nil {
			return conn, err
		}
	}
	return nil, err
}

func (g *Gateway) dialAddress(ctx context.Context, name string, to netip.AddrPort) (net.Conn, error) {
	if !g.take(g.connections) {
		return nil, errors.New("the machine has too many connections")
	}
	flow := g.begin(egress.TCP, to)
	if name != "" {
		flow.Ask(name)
	}
	release := sync.OnceFunc(func() {
		flow.End()
		g.connections.release()
	})
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(flow.Context(), cancel)()
	conn, err := g.dial(ctx, flow, egress.TCP, to)
	if err != nil {
		if release(); flow.Refused() {
			err = egress.ErrRefused
		}
		return nil, err
	}
	flow.Count(0, 0)
	c := &dialledConn{Conn: conn, gateway: g, flow: flow, release: release}
	context.AfterFunc(flow.Context(), func() {
		if flow.Refused() {
			resetOnClose(conn.(*net.TCPConn), true)
		}
		_ = c.Close()
	})
	return c, nil
}

// dialledConn is an interceptor's connection on the guest's behalf.
type dialledConn struct {
	net.Conn
	gateway *Gateway
	flow    *egress.Flow
	release func()
}

func (c *dialledConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.gateway.bytesReceived.Add(int64(n))
	c.flow.Count(0, n)
	return n, err
}

func (c *dialledConn) Write(p []byte) (int, error) {
	if c.flow.Refused() {
		return 0, egress.ErrRefused
	}
	n, err := c.Conn.Write(p)
	c.gateway.sent(n)
	c.flow.Count(n, 0)
	return n, err
}

func (c *dialledConn) Close() error {
	defer c.release()
	return c.Conn.Close()
}
