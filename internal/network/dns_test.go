package network_test

import (
	"fmt"
	"net"
	"testing"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/internal/network"
)

const stubAddr = "127.0.0.53"

var gatewayDNS = network.GatewayAddr.String() + ":53"

// newDNSWorld has a name server on the host's loopback, where a stub resolver
// would be.
func newDNSWorld(t *testing.T, config network.Config, handle dns.HandlerFunc) *world {
	config.ResolvConf, config.Hosts = writeFile(t, "nameserver "+stubAddr+"\n"), writeFile(t, "")
	w := newWorld(t, config)
	for _, server := range []*dns.Server{{PacketConn: w.ListenPacket(stubAddr + ":53")}, {Listener: w.Listen(stubAddr + ":53")}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = handle, func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		t.Cleanup(func() { check(t, server.Shutdown()) })
	}
	return w
}

// answerWith answers every question with count addresses.
func answerWith(count int) dns.HandlerFunc {
	return func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		for i := range count {
			record, _ := dns.NewRR(fmt.Sprintf("%s 60 A 198.51.100.%d", query.Question[0].Name, i))
			reply.Answer = append(reply.Answer, record)
		}
		if _, ok := w.RemoteAddr().(*net.UDPAddr); ok {
			reply.Truncate(dns.MinMsgSize)
		}
		_ = w.WriteMsg(reply)
	}
}

func ask(t *testing.T, conn net.Conn, name string) {
	t.Helper()
	check(t, (&dns.Conn{Conn: conn}).WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)))
}

func hear(t *testing.T, conn net.Conn) *dns.Msg {
	t.Helper()
	reply, err := (&dns.Conn{Conn: conn}).ReadMsg()
	check(t, err)
	return reply
}

func TestQueriesGoToTheHostsResolver(t *testing.T) {
	g := newDNSWorld(t, network.Config{}, answerWith(1)).attach(network.Spec{})
	for _, protocol := range []string{"udp", "tcp"} {
		for _, server := range []string{gatewayDNS, publicHost + ":53"} {
			conn := g.dial(protocol, server)
			for _, name := range []string{"one.test.", "two.test."} {
				ask(t, conn, name)
				if reply := hear(t, conn); len(reply.Answer) != 1 || reply.Answer[0].Header().Name != name {
					t.Errorf("%s to %s for %s:\n%s", protocol, server, name, reply)
				}
			}
		}
	}
	if stats := g.Stats(); stats.Connections != 0 || stats.Bytes == 0 {
		t.Errorf("stats are %+v, want bytes and no connection", stats)
	}
}

func TestLargeAnswerNeedsTCP(t *testing.T) {
	const records = 200
	g := newDNSWorld(t, network.Config{}, answerWith(records)).attach(network.Spec{})
	udp, tcp := g.dial("udp", gatewayDNS), g.dial("tcp", gatewayDNS)
	ask(t, udp, "large.test.")
	if reply := hear(t, udp); !reply.Truncated {
		t.Errorf("an answer over UDP with %d records is not marked as truncated", len(reply.Answer))
	}
	ask(t, tcp, "large.test.")
	if reply := hear(t, tcp); reply.Truncated || len(reply.Answer) != records {
		t.Errorf("the answer over TCP has %d records, want %d", len(reply.Answer), records)
	}
}

func TestQueryLimit(t *testing.T) {
	g := newDNSWorld(t, network.Config{MaxQueries: 1}, answerWith(1)).attach(network.Spec{})
	holder, udp := g.dial("tcp", gatewayDNS), g.dial("udp", gatewayDNS)
	ask(t, holder, "first.test.")
	hear(t, holder)

	ask(t, udp, "dropped.test.")
	g.wantRefused(gatewayDNS)
	wantSilence(t, udp)

	check(t, holder.Close())
	eventually(t, "the closed connection frees its place", func() bool {
		_, err := g.tryDial("tcp", gatewayDNS, patience)
		return err == nil
	})
}
