package network

import (
	"bytes"
	"context"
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

// startQuery answers a datagram in the background.
func (g *Gateway) startQuery(key flowKey, query []byte) {
	if !g.take(g.queries) {
		return
	}
	query = bytes.Clone(query)
	g.workers.Go(func() {
		answer := g.answer(query, resolver.UDP)
		g.queries.release()
		if answer != nil {
			_ = g.sockets.reply(key, answer) // the guest asks again if it is lost
		}
	})
}

// serveQueryStream answers a TCP client. The connection counts as one query for
// as long as it is open.
func (g *Gateway) serveQueryStream(a *attempt) {
	guest := g.handshake(a)
	if guest == nil {
		return
	}
	defer guest.Close()
	defer context.AfterFunc(g.ctx, func() { _ = guest.Close() })()
	resetOnClose(guest, false)

	stream := &dns.Conn{Conn: guest}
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
	if answer := g.answerPeerQuery(query); answer != nil {
		g.arrived(0)
		return answer
	}
	g.sent(len(query))
	answer := g.network.resolver.Answer(g.ctx, g.spec.Guard, query, transport)
	if answer != nil {
		g.arrived(len(answer))
	}
	return answer
}

// lookup is the gateway's egress.Lookup.
func (g *Gateway) lookup(ctx context.Context, name string) {
	g.network.resolver.Lookup(ctx, g.spec.Guard, name)
}
