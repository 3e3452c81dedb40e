package testnet

import (
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/miekg/dns"
)

// DNSAddr is where DNS listens. Give it to a server as --resolver.
const DNSAddr = "198.51.100.53:53"

// DNS is a name server on a test host. It knows only the names that it is given,
// and records every query.
type DNS struct {
	mu      sync.Mutex
	records map[string][]dns.RR
	queries []*dns.Msg
}

// DNS starts the network's name server, on UDP and TCP.
func (n *Net) DNS() *DNS {
	n.t.Helper()
	d := &DNS{records: map[string][]dns.RR{}}
	for _, server := range []*dns.Server{{PacketConn: n.ListenPacket(DNSAddr)}, {Listener: n.Listen(DNSAddr)}} {
		started := make(chan struct{})
		server.Handler, server.NotifyStartedFunc = dns.HandlerFunc(d.answer), func() { close(started) }
		go func() { _ = server.ActivateAndServe() }()
		<-started
		n.t.Cleanup(func() { _ = server.Shutdown() })
	}
	return d
}

// Set replaces the IPv4 addresses of a name.
func (d *DNS) Set(name string, addrs ...string) {
	var records []dns.RR
	for _, addr := range addrs {
		records = append(records, &dns.A{Hdr: header(name, dns.TypeA), A: netip.MustParseAddr(addr).AsSlice()})
	}
	d.put(name, records)
}

// Alias makes name a CNAME for target.
func (d *DNS) Alias(name, target string) {
	d.put(name, []dns.RR{&dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: dns.CanonicalName(target)}})
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: dns.CanonicalName(name), Rrtype: kind, Class: dns.ClassINET, Ttl: 60}
}

func (d *DNS) put(name string, records []dns.RR) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.records[dns.CanonicalName(name)] = records
}

// Queries returns the messages that have come, in order.
func (d *DNS) Queries() []*dns.Msg {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.queries)
}

// Asked reports whether the name in any query held text, in any case.
func (d *DNS) Asked(text string) bool {
	return slices.ContainsFunc(d.Queries(), func(query *dns.Msg) bool {
		return strings.Contains(strings.ToLower(query.Question[0].Name), strings.ToLower(text))
	})
}

func (d *DNS) answer(w dns.ResponseWriter, query *dns.Msg) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.queries = append(d.queries, query)
	reply, question := new(dns.Msg).SetReply(query), query.Question[0]
	records, known := d.records[dns.CanonicalName(question.Name)]
	if !known {
		reply.Rcode = dns.RcodeNameError
	}
	for records = slices.Clone(records); len(records) > 0; records = records[1:] {
		if alias, ok := records[0].(*dns.CNAME); ok {
			records = append(records, d.records[alias.Target]...)
		} else if question.Qtype != dns.TypeA {
			continue
		}
		reply.Answer = append(reply.Answer, records[0])
	}
	_ = w.WriteMsg(reply) // the client asks again
}
