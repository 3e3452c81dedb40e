// Package resolver answers guests' DNS queries from the host's hosts file and
// name servers.
package resolver

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"sync/atomic"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/internal/network/egress"
)

// Transport is how a message travels, which bounds its size.
type Transport string

// The transports of DNS.
const (
	UDP Transport = "udp"
	TCP Transport = "tcp"
)

const (
	// datagramSize is the largest UDP message that is unlikely to be fragmented.
	datagramSize = 1232
	// hostsTTL is short because the hosts file may change at any time.
	hostsTTL = 5
)

// Config says where answers come from.
type Config struct {
	// ResolvConf and Hosts are read again when they change. Empty means the file
	// in /etc.
	ResolvConf, Hosts string
	// Servers, if any, are asked in place of those in ResolvConf.
	Servers []netip.AddrPort
	// Own has the addresses of names that no name server is asked about, by
	// canonical name. Every guest may know them.
	Own map[string]netip.Addr
	// Dial connects to a name server by "udp" or "tcp".
	Dial func(ctx context.Context, protocol string, server netip.AddrPort) (net.Conn, error)
}

// Resolver is safe for concurrent use. It keeps no cache, so one guest learns
// nothing from it about another.
type Resolver struct {
	dial    func(context.Context, string, netip.AddrPort) (net.Conn, error)
	own     map[string]netip.Addr
	chosen  []netip.AddrPort
	servers watchedFile[[]netip.AddrPort]
	hosts   watchedFile[map[string][]netip.Addr]
	// preferred is the index of the server to ask first.
	preferred atomic.Int64
}

// New returns a Resolver.
func New(config Config) *Resolver {
	r := &Resolver{dial: config.Dial, own: config.Own, chosen: config.Servers}
	r.servers.path, r.servers.parse = cmp.Or(config.ResolvConf, "/etc/resolv.conf"), parseServers
	r.hosts.path, r.hosts.parse = cmp.Or(config.Hosts, "/etc/hosts"), parseHosts
	return r
}

// Answer returns the reply to an untrusted message, or nil if it is no query. The
// guard judges the name, and learns its addresses.
func (r *Resolver) Answer(ctx context.Context, guard *egress.Guard, message []byte, transport Transport) []byte {
	query := new(dns.Msg)
	if err := query.Unpack(message); err != nil || query.Response {
		return nil
	}
	reply := r.resolve(ctx, guard, query)
	limit := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		reply.SetEdns0(datagramSize, opt.Do())
		limit = min(int(opt.UDPSize()), datagramSize)
	}
	if transport == TCP {
		limit = dns.MaxMsgSize
	}
	reply.Truncate(limit)
	packed, err := reply.Pack()
	if err != nil {
		packed, _ = emptyReply(query, dns.RcodeServerFailure).Pack()
	}
	return packed
}

// Lookup returns the addresses that a guest would get for a name, and reports
// whether the guard lets it ask.
func (r *Resolver) Lookup(ctx context.Context, guard *egress.Guard, name string) (_ []netip.Addr, permitted bool) {
	reply := r.resolve(ctx, guard, new(dns.Msg).SetQuestion(dns.Fqdn(name), dns.TypeA))
	return addressesIn(reply), reply.Rcode != dns.RcodeRefused
}

func (r *Resolver) resolve(ctx context.Context, guard *egress.Guard, query *dns.Msg) *dns.Msg {
	if query.Opcode != dns.OpcodeQuery {
		return emptyReply(query, dns.RcodeNotImplemented)
	}
	if len(query.Question) != 1 {
		return emptyReply(query, dns.RcodeFormatError)
	}
	question := query.Question[0]
	name := dns.CanonicalName(question.Name)
	own, isOwn := r.own[name]
	switch {
	case question.Qclass != dns.ClassINET, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		// A name server may trust the host with more than names.
		return emptyReply(query, dns.RcodeRefused)
	case isOwn && question.Qtype == dns.TypeA:
		return addressReply(query, []netip.Addr{own})
	case !isOwn && !guard.MayResolve(question.Name):
		return emptyReply(query, dns.RcodeRefused)
	case isOwn, question.Qtype == dns.TypeAAAA:
		// Guests have no IPv6 route, and some clients would try it first.
		return emptyReply(query, dns.RcodeSuccess)
	case question.Qtype != dns.TypeA:
		return r.forward(ctx, query, guard.Matcher().Filters())
	}
	reply := addressReply(query, r.hosts.load()[name])
	if len(reply.Answer) == 0 {
		reply = r.forward(ctx, query, guard.Matcher().Filters())
	}
	guard.Learn(name, addressesIn(reply))
	return reply
}

func addressesIn(reply *dns.Msg) (addrs []netip.Addr) {
	for _, record := range reply.Answer {
		if a, ok := record.(*dns.A); ok {
			if addr, ok := netip.AddrFromSlice(a.A.To4()); ok {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

func emptyReply(query *dns.Msg, rcode int) *dns.Msg {
	reply := new(dns.Msg).SetRcode(query, rcode)
	reply.RecursionAvailable = true
	return reply
}

func addressReply(query *dns.Msg, addrs []netip.Addr) *dns.Msg {
	reply := emptyReply(query, dns.RcodeSuccess)
	header := dns.RR_Header{Name: query.Question[0].Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: hostsTTL}
	for _, addr := range addrs {
		reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
	}
	return reply
}
