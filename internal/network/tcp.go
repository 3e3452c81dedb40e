package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pauseAllowance is how long a guest may leave data unacknowledged. The
	// kernel's own limit is about a quarter of an hour.
	pauseAllowance = 14 * 24 * time.Hour
	// lastWordsTimeout bounds the delivery of what a peer sent before it reset the
	// connection, such as an HTTP server's refusal of an upload.
	lastWordsTimeout = 5 * time.Second
)

// acceptConnection takes the guest's next connection. The kernel has finished
// the handshake by then, so a refusal reaches the guest as a reset.
func (g *Gateway) acceptConnection() error {
	guest, err := g.sockets.tcp.AcceptTCP()
	if err != nil {
		return err
	}
	if err := prepareGuestConn(guest); err != nil {
		return errors.Join(err, guest.Close())
	}
	remote := guest.LocalAddr().(*net.TCPAddr).AddrPort()
	if remote.Port() == dnsPort {
		g.startQueryStream(guest)
		return nil
	}
	// Only this goroutine adds to the count.
	if limit := g.network.config.MaxConnections; g.connections.Load() >= int64(limit) {
		g.logLimit("TCP connections", limit)
		return guest.Close()
	}
	g.connections.Add(1)
	g.workers.Go(func() {
		defer g.connections.Add(-1)
		defer guest.Close()
		g.forwardConnection(guest, remote)
	})
	return nil
}

func prepareGuestConn(guest *net.TCPConn) error {
	raw, err := guest.SyscallConn()
	if err != nil {
		return err
	}
	resetOnClose(guest, true)
	return setOptions(raw, func(fd int) error {
		return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(pauseAllowance.Milliseconds()))
	})
}

// resetOnClose chooses how the connection ends. It is on until both directions
// have ended in good order, so that a cut stream never looks complete, even
// when the server is killed.
func resetOnClose(conn *net.TCPConn, on bool) {
	linger := -1
	if on {
		linger = 0
	}
	_ = conn.SetLinger(linger) // fails only on a closed connection
}

func (g *Gateway) forwardConnection(guest *net.TCPConn, remote netip.AddrPort) {
	conn, err := g.dial("tcp", remote)
	if err != nil {
		g.arrived(0)
		return
	}
	defer conn.Close()
	r := &relay{guest: guest, remote: conn.(*net.TCPConn)}
	resetOnClose(r.remote, true)
	defer context.AfterFunc(g.ctx, r.abort)()

	var outbound sync.WaitGroup
	outbound.Go(func() { r.copy(r.remote, r.guest, g.sent) })
	r.copy(r.guest, r.remote, g.arrived)
	outbound.Wait()
	if !r.broken.Load() {
		resetOnClose(r.guest, false)
		resetOnClose(r.remote, false)
	}
}

// relay joins a guest's connection to the one made on its behalf.
type relay struct {
	guest, remote *net.TCPConn
	broken        atomic.Bool
}

// abort resets both connections.
func (r *relay) abort() {
	r.broken.Store(true)
	_ = r.guest.Close()
	_ = r.remote.Close()
}

// copy carries one direction to its end. It reports each read before the write
// that a paused guest could hold up, and the end as a read of 0.
func (r *relay) copy(dst, src *net.TCPConn, report func(n int)) {
	for {
		buf, err := whenReadable(src, unix.Read)
		if err != nil {
			report(0)
			r.abort()
			return
		}
		n := buf.n
		report(n)
		if n > 0 {
			_, err = dst.Write(buf.bytes())
		}
		buf.release()
		switch {
		case err != nil:
			r.broken.Store(true)
			_ = src.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
			return
		case n == 0:
			// The kernel reports a reset once. If a write got it, reads see a plain end.
			if r.broken.Load() || dst.CloseWrite() != nil {
				r.abort()
			}
			return
		}
	}
}
