package network

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// flowTimeout ends a UDP flow that is silent in both directions. It is the
// least that RFC 4787 asks of a NAT.
const flowTimeout = 2 * time.Minute

// receiveDatagram passes on the guest's next datagram, or drops it.
func (g *Gateway) receiveDatagram() error {
	key, buf, err := g.sockets.receive()
	if err != nil {
		return err
	}
	defer buf.release()
	if key.remote.Port() == dnsPort {
		g.startQuery(key, buf.bytes())
		return nil
	}
	if flow := g.flow(key); flow != nil {
		g.sent(buf.n)
		// A datagram may be lost, and an error here means no more than that.
		_ = flow.SetReadDeadline(time.Now().Add(flowTimeout))
		_, _ = flow.Write(buf.bytes())
	}
	return nil
}

// flow returns the socket for key, which it opens if the policy and the limit
// permit, or else nil. The socket is connected, so only key.remote can answer.
func (g *Gateway) flow(key flowKey) *net.UDPConn {
	g.mu.Lock()
	defer g.mu.Unlock()
	if flow, ok := g.flowConns[key]; ok {
		return flow
	}
	if !g.take(g.flows) {
		return nil
	}
	conn, err := g.dial("udp", key.remote)
	if err != nil {
		g.flows.release()
		return nil
	}
	flow := conn.(*net.UDPConn)
	g.flowConns[key] = flow
	g.workers.Go(func() {
		defer g.flows.release()
		g.forwardReplies(key, flow)
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.flowConns, key)
		_ = flow.Close()
	})
	return flow
}

// forwardReplies returns when the flow has timed out or the gateway closes.
func (g *Gateway) forwardReplies(key flowKey, flow *net.UDPConn) {
	defer context.AfterFunc(g.ctx, func() { _ = flow.Close() })()
	for {
		buf, err := whenReadable(flow, unix.Read)
		if errors.Is(err, net.ErrClosed) || errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
		if err != nil {
			continue // an ICMP error about an earlier datagram
		}
		g.arrived(buf.n)
		_ = flow.SetReadDeadline(time.Now().Add(flowTimeout))
		_ = g.sockets.reply(key, buf.bytes())
		buf.release()
	}
}
