package network

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/egress"
)

const (
	// pauseAllowance is how long a guest may leave data unacknowledged. The
	// kernel's own limit is about a quarter of an hour.
	pauseAllowance = 14 * 24 * time.Hour
	// lastWordsTimeout bounds the delivery of what a peer sent before it reset the
	// connection, such as an HTTP server's refusal of an upload.
	lastWordsTimeout = 5 * time.Second
)

func prepareGuestConn(guest *net.TCPConn) error {
	raw, err := guest.SyscallConn()
	if err != nil {
		return err
	}
	resetOnClose(guest, true)
	return setOptions(raw, intOption(unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(pauseAllowance.Milliseconds())))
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

// forwardConnection dials what the guest asked for, and relays until the end.
func (g *Gateway) forwardConnection(a *attempt) {
	to := a.syn.key.remote
	flow := g.begin(egress.TCP, to)
	defer flow.End()
	arrived := func(n int) {
		if !flow.Refused() { // a cut is not worth waking a paused machine for
			g.arrived(n)
		}
	}
	conn, err := g.dial(flow.Context(), flow, egress.TCP, to)
	arrived(0)
	if err != nil {
		g.refuse(a.syn)
		return
	}
	defer conn.Close()
	remote := conn.(*net.TCPConn)
	resetOnClose(remote, true)

	guest := g.handshake(a)
	if guest == nil {
		return
	}
	defer guest.Close()
	r := &relay{guest: guest, remote: remote, gate: g.newGate(flow, to)}
	defer context.AfterFunc(flow.Context(), r.abort)()
	if g.watches(to.Port()) && g.offerConnection(r, flow, to.Port()) {
		return
	}
	r.run(g.sent, arrived)
	flow.Count(0, 0) // a connection that stayed silent is on record too
}

// relay joins a guest's connection to the one made on its behalf.
type relay struct {
	guest, remote *net.TCPConn
	// gate, if set, sees all that passes.
	gate *gate
	// opening has been read from the guest already.
	opening []byte
	broken  atomic.Bool
}

// run returns when both directions have ended.
func (r *relay) run(sent, arrived func(n int)) {
	var outbound sync.WaitGroup
	outbound.Go(func() {
		if len(r.opening) > 0 {
			sent(len(r.opening))
			if !r.deliver(r.remote, r.guest, r.opening) {
				return
			}
		}
		r.copy(r.remote, r.guest, sent)
	})
	r.copy(r.guest, r.remote, arrived)
	outbound.Wait()
	if !r.broken.Load() {
		resetOnClose(r.guest, false)
		resetOnClose(r.remote, false)
	}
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
	for more := true; more; {
		buf, err := whenReadable(src, unix.Read)
		if err != nil {
			report(0)
			r.abort()
			return
		}
		report(buf.n)
		more = r.deliver(dst, src, buf.bytes())
		buf.release()
	}
}

// deliver passes on one read, which is empty at the end, and reports whether more
// can follow.
func (r *relay) deliver(dst, src *net.TCPConn, read []byte) bool {
	ended, allowed := len(read) == 0, true
	if r.gate != nil && src == r.guest {
		read, allowed = r.gate.outbound(read)
	} else if r.gate != nil {
		allowed = r.gate.inbound(read)
	}
	// The kernel reports a reset once. If a write got it, reads see a plain end.
	if !allowed || ended && r.broken.Load() {
		r.abort()
		return false
	}
	var err error
	if len(read) > 0 {
		_, err = dst.Write(read)
	}
	if ended && err == nil {
		err = dst.CloseWrite()
	}
	if err != nil {
		r.broken.Store(true)
		_ = src.SetWriteDeadline(time.Now().Add(lastWordsTimeout))
	}
	return !ended && err == nil
}
