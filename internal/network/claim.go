package network

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/network/sniff"
)

// openingTimeout is how long a guest has from its first byte to the name. After
// that, the connection is no longer one to claim.
const openingTimeout = 5 * time.Second

func (g *Gateway) watches(port uint16) bool {
	return g.spec.Interceptor != nil && g.spec.Interceptor.Watches(port)
}

// serveLocal gives the interceptor a connection to GatewayAddr.
func (g *Gateway) serveLocal(a *attempt) {
	port := a.syn.key.remote.Port()
	if g.spec.Interceptor == nil || !g.spec.Interceptor.Claims(LocalName, port) {
		g.refuse(a.syn)
		return
	}
	guest := g.handshake(a)
	if guest == nil {
		return
	}
	defer guest.Close()
	defer context.AfterFunc(g.ctx, func() { _ = guest.Close() })()
	if opening, name, err := readOpening(guest, port); err == nil {
		g.handOver(g.ctx, guest, opening, Claimed{Host: LocalName, Port: port, TLS: name.TLS})
	}
}

// offerConnection reads the name that the guest asks for, unless the far end speaks
// first. It reports whether the connection has been dealt with; if not, the relay
// has what was read.
func (g *Gateway) offerConnection(r *relay, flow *egress.Flow, port uint16) bool {
	var listening sync.WaitGroup
	listening.Go(func() {
		awaitReadable(r.remote)
		_ = r.guest.SetReadDeadline(time.Now()) // fails only on a closed connection, as do the others
	})
	opening, name, err := readOpening(r.guest, port)
	_ = r.remote.SetReadDeadline(time.Now())
	listening.Wait()
	_, _ = r.guest.SetReadDeadline(time.Time{}), r.remote.SetReadDeadline(time.Time{})
	if err != nil {
		return true
	}
	host, valid := egress.Name(name.Host)
	if !valid || host == LocalName || !g.spec.Interceptor.Claims(host, port) {
		r.opening = opening
		return false
	}
	// No name can hide from an interceptor, which ends the TLS itself.
	if flow.Ask(host); !flow.Refused() {
		resetOnClose(r.remote, false)
		_ = r.remote.Close()
		g.handOver(flow.Context(), r.guest, opening, Claimed{Host: host, Port: port, TLS: name.TLS})
	}
	return true
}

// readOpening reads until the first name, or until there can be none in time.
func readOpening(guest *net.TCPConn, port uint16) (opening []byte, _ sniff.Name, _ error) {
	defer func() { _ = guest.SetReadDeadline(time.Time{}) }()
	for scanner := newScanner(port); ; {
		buf, err := whenReadable(guest, unix.Read)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return opening, sniff.Name{}, nil
		} else if err != nil {
			return nil, sniff.Name{}, err
		}
		before := len(opening)
		opening = append(opening, buf.bytes()...)
		buf.release()
		cleared, names, unreadable := scanner.Feed(opening[before:])
		switch {
		case len(names) > 0:
			return opening, names[0], nil
		case len(opening) == before || unreadable != nil || scanner.Undecided() || len(cleared) > 0 && (scanner.Done() || len(opening) > bufferSize):
			return opening, sniff.Name{}, nil
		case before == 0:
			_ = guest.SetReadDeadline(time.Now().Add(openingTimeout))
		}
	}
}

// awaitReadable returns when a read would not block, or has passed its deadline.
func awaitReadable(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			return n != 0
		})
	}
}

// handOver runs the interceptor. At the end of ctx, the caller closes the connection.
func (g *Gateway) handOver(ctx context.Context, guest *net.TCPConn, opening []byte, c Claimed) {
	conn := &claimedConn{Conn: guest, tcp: guest, ctx: ctx, gateway: g, reader: io.MultiReader(bytes.NewReader(opening), guest)}
	c.Guest, c.Dial = conn, g.dialName
	g.spec.Interceptor.Serve(ctx, c)
	_ = conn.Close()
}

// claimedConn is the guest's side. Its bytes count where they leave, in dialName.
type claimedConn struct {
	net.Conn
	tcp     *net.TCPConn
	ctx     context.Context
	gateway *Gateway
	reader  io.Reader
}

func (c *claimedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func (c *claimedConn) Write(p []byte) (int, error) {
	if c.ctx.Err() != nil {
		return 0, context.Cause(c.ctx)
	}
	c.gateway.arrived(0)
	return c.tcp.Write(p)
}

func (c *claimedConn) CloseWrite() error { return c.tcp.CloseWrite() }

// Close delivers what was written, unless the connection is being cut.
func (c *claimedConn) Close() error {
	resetOnClose(c.tcp, c.ctx.Err() != nil)
	return c.tcp.Close()
}
