package network

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// peerTTL is short because a name passes to a new machine after a destroy.
const peerTTL = 5

// answerPeerQuery answers a query about private networks, and returns nil for any
// other. Those are for a name below LocalName, a peer's bare name, or the name of
// an address in PeerPrefix.
func (g *Gateway) answerPeerQuery(query []byte) []byte {
	var request dns.Msg
	if request.Unpack(query) != nil || request.Response || request.Opcode != dns.OpcodeQuery || len(request.Question) != 1 {
		return nil
	}
	question := request.Question[0]
	record, ours, err := peerRecord(g.ctx, g.spec.Peers, question.Name)
	if !ours {
		return nil
	}
	reply := new(dns.Msg).SetReply(&request)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	switch {
	case err != nil:
		reply.Rcode = dns.RcodeServerFailure
	case record == nil:
		reply.Rcode = dns.RcodeNameError
	case question.Qtype == record.Header().Rrtype || question.Qtype == dns.TypeANY:
		reply.Answer = []dns.RR{record}
	}
	answer, _ := reply.Pack() // its names have been unpacked, or are machines'
	return answer
}

// peerRecord reports whether private networks own a name, and returns the one
// record that it has, or nil if it does not exist for this guest.
// A name that cannot be looked up may be a peer's, so no resolver gets it.
func peerRecord(ctx context.Context, peers Peers, asked string) (_ dns.RR, ours bool, _ error) {
	name := strings.ToLower(strings.TrimSuffix(asked, "."))
	header := dns.RR_Header{Name: asked, Class: dns.ClassINET, Ttl: peerTTL}
	if addr, ok := reversed(name); ok && PeerPrefix.Contains(addr) {
		if peers != nil {
			if peer, err := peers.Name(ctx, addr); err != nil {
				return nil, true, err
			} else if peer != "" {
				header.Rrtype = dns.TypePTR
				return &dns.PTR{Hdr: header, Ptr: peer + "." + LocalName + "."}, true, nil
			}
		}
		return nil, true, nil
	}
	name, qualified := strings.CutSuffix(name, "."+LocalName)
	if peers != nil && !strings.Contains(name, ".") {
		if addr, err := peers.Address(ctx, name); err != nil {
			return nil, true, err
		} else if addr.IsValid() {
			header.Rrtype = dns.TypeA
			return &dns.A{Hdr: header, A: addr.AsSlice()}, true, nil
		}
	}
	return nil, qualified, nil
}

// reversed returns the address that a name under in-addr.arpa stands for.
func reversed(name string) (netip.Addr, bool) {
	digits, ok := strings.CutSuffix(name, ".in-addr.arpa")
	if !ok {
		return netip.Addr{}, false
	}
	parts := strings.Split(digits, ".")
	slices.Reverse(parts)
	addr, err := netip.ParseAddr(strings.Join(parts, "."))
	return addr, err == nil
}
