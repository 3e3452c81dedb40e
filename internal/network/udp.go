package network

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/network/egress"
)

// flowTimeout ends a UDP flow that is silent in both directions. It is the
// least that RFC 4787 asks of a NAT.
const flowTimeout = 2 * time.Minute

// udpFlow is the socket for one pair of ports.
type udpFlow struct {
	*net.UDPConn
	judged *egress.Flow
}

// receiveDatagram passes on the guest's next datagram, or drops it.
func (g *Gateway) receiveDatagram() error {
	key, buf, err := g.sockets.receive()
	if err != nil {
		return err
	}
	defer buf.release()
	if g.isPeerAddr(key.remote.Addr()) {
		return nil // private networks carry TCP only
	}
	if key.remote.Port() == dnsPort {
		g.startQuery(key, buf.bytes())
		return nil
	}
	if flow := g.flow(key); flow != nil && !flow.judged.Refused() {
		g.sent(buf.n)
		flow.judged.Count(buf.n, 0)
		// A datagram may be lost, and an error here means no more than that.
		_ = flow.SetReadDeadline(time.Now().Add(flowTimeout))
		_, _ = flow.Write(buf.bytes())
	}
	return nil
}

// flow returns the socket for key, which it opens if the policy and the limit
// permit, or else nil. The socket is connected, so only key.remote can answer.
func (g *Gateway) flow(key flowKey) *udpFlow {
	g.mu.Lock()
	defer g.mu.Unlock()
	if flow, ok := g.flowConns[key]; ok {
		return flow
	}
	if !g.take(g.flows) {
		return nil
	}
	judged := g.begin(egress.UDP, key.remote)
	conn, err := g.dial(judged.Context(), judged, egress.UDP, key.remote)
	if err != nil {
		judged.End()
		g.flows.release()
		return nil
	}
	flow := &udpFlow{conn.(*net.UDPConn), judged}
	g.flowConns[key] = flow
	g.workers.Go(func() {
		defer g.flows.release()
		defer judged.End()
		g.forwardReplies(key, flow)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.flowConns, key)
		_ = flow.Close()
	})
	return flow
}

// forwardReplies returns when the flow has timed out or is forbidden, or the gateway
// closes.
func (g *Gateway) forwardReplies(key flowKey, flow *udpFlow) {
	defer context.AfterFunc(flow.judged.Context(), func() { _ = flow.Close() })()
	for {
		buf, err := whenReadable(flow, unix.Read)
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err != nil {
			continue // an ICMP error about an earlier datagram
		}
		g.arrived(buf.n)
		flow.judged.Count(0, buf.n)
		_ = flow.SetReadDeadline(time.Now().Add(flowTimeout))
		_ = g.sockets.reply(key, buf.bytes())
		buf.release()
	}
}
