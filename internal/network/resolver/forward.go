package resolver

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	// exchangeTimeout leaves time to ask a second server within the five seconds
	// that a guest's C library waits.
	exchangeTimeout = 3 * time.Second
	// rounds is how often each server is asked.
	rounds = 2
)

// filteredTypes are those that a guest under a policy may ask for. With any number
// for a type, a query could carry data. HTTPS and SVCB are left out because they
// lead clients to QUIC and ECH.
var filteredTypes = []uint16{dns.TypeA, dns.TypeCNAME, dns.TypeMX, dns.TypeNS, dns.TypePTR, dns.TypeSOA, dns.TypeSRV, dns.TypeTXT}

// forward asks the host's name servers in turn, starting with the last one that
// answered. Of the guest's message they see only the question and its flags, and
// under a policy neither the flags nor the name's case.
func (r *Resolver) forward(ctx context.Context, query *dns.Msg, filtered bool) *dns.Msg {
	question := query.Question[0]
	request := new(dns.Msg).SetQuestion(question.Name, question.Qtype)
	switch {
	case filtered && !slices.Contains(filteredTypes, question.Qtype):
		return emptyReply(query, dns.RcodeSuccess)
	case filtered:
		request.SetQuestion(dns.CanonicalName(question.Name), question.Qtype).SetEdns0(datagramSize, false)
	default:
		request.CheckingDisabled, request.AuthenticatedData = query.CheckingDisabled, query.AuthenticatedData
		if opt := query.IsEdns0(); opt != nil {
			request.SetEdns0(datagramSize, opt.Do())
		}
	}

	servers, first := r.chosen, int(r.preferred.Load())
	if len(servers) == 0 {
		servers = r.servers.load()
	}
	for attempt := range rounds * len(servers) {
		index := (first + attempt) % len(servers)
		response, err := r.exchange(ctx, request, UDP, servers[index])
		if response != nil && response.Truncated {
			response, err = r.exchange(ctx, request, TCP, servers[index])
		}
		if err == nil && (response.Rcode == dns.RcodeSuccess || response.Rcode == dns.RcodeNameError) {
			r.preferred.Store(int64(index))
			return relayedReply(query, response)
		}
	}
	return emptyReply(query, dns.RcodeServerFailure)
}

func (r *Resolver) exchange(ctx context.Context, request *dns.Msg, transport Transport, server netip.AddrPort) (*dns.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	conn, err := r.dial(ctx, string(transport), server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	// The client heeds a context's deadline but not its cancellation.
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	client := dns.Client{Timeout: exchangeTimeout}
	response, _, err := client.ExchangeWithConnContext(ctx, request, &dns.Conn{Conn: conn})
	return response, err
}

func relayedReply(query, response *dns.Msg) *dns.Msg {
	reply := emptyReply(query, response.Rcode)
	reply.AuthenticatedData = response.AuthenticatedData
	reply.Answer, reply.Ns = response.Answer, response.Ns
	// An OPT record describes one hop only.
	reply.Extra = slices.DeleteFunc(response.Extra, func(rr dns.RR) bool { return rr.Header().Rrtype == dns.TypeOPT })
	return reply
}
