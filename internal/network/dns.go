package network

import (
	"bytes"
	"context"
	"net"
	"time"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/internal/network/resolver"
)

const (
	// dnsPort is answered by the host's resolver, whatever the address.
	dnsPort = 53
	// queryStreamTimeout is how long a TCP client may take over one query.
	queryStreamTimeout = 30 * time.Second
)

func (g *Gateway) admitQuery() bool {
	if g.queries.TryAcquire(1) {
		return true
	}
	g.logLimit("DNS queries", g.network.config.MaxQueries)
	return false
}

// startQuery answers a datagram in the background.
func (g *Gateway) startQuery(key flowKey, query []byte) {
	if !g.admitQuery() {
		return
	}
	query = bytes.Clone(query)
	g.workers.Go(func() {
		answer := g.answer(query, resolver.UDP)
		g.queries.Release(1)
		if answer != nil {
			_ = g.sockets.reply(key, answer) // the guest asks again if it is lost
		}
	})
}

// startQueryStream serves a TCP client in the background. The connection counts
// as one query for as long as it is open.
func (g *Gateway) startQueryStream(guest *net.TCPConn) {
	if !g.admitQuery() {
		_ = guest.Close()
		return
	}
	resetOnClose(guest, false)
	g.workers.Go(func() {
		defer g.queries.Release(1)
		defer guest.Close()
		defer context.AfterFunc(g.ctx, func() { _ = guest.Close() })()
		g.serveQueryStream(&dns.Conn{Conn: guest})
	})
}

func (g *Gateway) serveQueryStream(stream *dns.Conn) {
	for stream.SetDeadline(time.Now().Add(queryStreamTimeout)) == nil {
		query, err := stream.ReadMsgHeader(nil)
		if err != nil {
			return
		}
		answer := g.answer(query, resolver.TCP)
		if answer == nil {
			return
		}
		if _, err := stream.Write(answer); err != nil {
			return
		}
	}
}

func (g *Gateway) answer(query []byte, transport resolver.Transport) []byte {
	g.sent(len(query))
	answer := g.network.resolver.Answer(g.ctx, query, transport)
	if answer != nil {
		g.arrived(len(answer))
	}
	return answer
}
