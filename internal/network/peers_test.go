package network

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"
)

// onePeer is a private network on which the guest sees db.
type onePeer struct{}

var dbAddr = netip.MustParseAddr("250.0.0.7")

func (onePeer) Joined() bool { return true }

func (onePeer) Address(_ context.Context, name string) (netip.Addr, error) {
	if name == "unsure" {
		return netip.Addr{}, errors.New("the database is away")
	}
	return map[string]netip.Addr{"db": dbAddr}[name], nil
}

func (onePeer) Name(_ context.Context, addr netip.Addr) (string, error) {
	return map[netip.Addr]string{dbAddr: "db"}[addr], nil
}

func (onePeer) Connect(context.Context, netip.AddrPort) (*PeerConn, error) {
	return nil, errors.ErrUnsupported
}

func TestPeerQueries(t *testing.T) {
	const passedOn, missing, empty, failed = "not answered", "NXDOMAIN", "no record", "SERVFAIL"
	for _, c := range []struct {
		name          string
		kind          uint16
		member, other string
	}{
		{"db.roost.internal.", dns.TypeA, "250.0.0.7", missing},
		{"Db.Roost.INTERNAL.", dns.TypeA, "250.0.0.7", missing},
		{"db.roost.internal.", dns.TypeAAAA, empty, missing},
		{"db.", dns.TypeA, "250.0.0.7", passedOn},
		{"db.", dns.TypeAAAA, empty, passedOn},
		{"web.roost.internal.", dns.TypeA, missing, missing},
		{"secret.db.roost.internal.", dns.TypeTXT, missing, missing},
		{"unsure.", dns.TypeA, failed, passedOn},
		{"unsure.roost.internal.", dns.TypeA, failed, missing},
		{"web.", dns.TypeA, passedOn, passedOn},
		{"db.example.com.", dns.TypeA, passedOn, passedOn},
		{"db.roost.internal.example.com.", dns.TypeA, passedOn, passedOn},
		{"7.0.0.250.in-addr.arpa.", dns.TypePTR, "db.roost.internal.", missing},
		{"8.0.0.250.in-addr.arpa.", dns.TypePTR, missing, missing},
		{"7.100.51.198.in-addr.arpa.", dns.TypePTR, passedOn, passedOn},
	} {
		query, err := new(dns.Msg).SetQuestion(c.name, c.kind).Pack()
		if err != nil {
			t.Fatal(err)
		}
		for peers, want := range map[Peers]string{onePeer{}: c.member, nil: c.other} {
			var reply dns.Msg
			got, answer := empty, (&Gateway{spec: Spec{Peers: peers}}).answerPeerQuery(query)
			switch {
			case answer == nil:
				got = passedOn
			case reply.Unpack(answer) != nil || reply.Question[0].Name != c.name:
				got = "malformed"
			case reply.Rcode == dns.RcodeNameError:
				got = missing
			case reply.Rcode == dns.RcodeServerFailure:
				got = failed
			case len(reply.Answer) > 0:
				got = dns.Field(reply.Answer[0], 1)
			}
			if got != want {
				t.Errorf("%s %s with the peers %T: got %s, want %s", dns.TypeToString[c.kind], c.name, peers, got, want)
			}
		}
	}
}

func TestPeerAddresses(t *testing.T) {
	const last = 254 << 16
	for number, want := range map[int64]string{1: "250.0.0.1", 254: "250.0.0.254", 255: "250.0.1.1", last: "250.255.255.254", last + 1: "", 0: ""} {
		if got, ok := PeerAddr(number); ok != (want != "") || ok && got.String() != want {
			t.Errorf("%d: got %s, %t", number, got, ok)
		}
	}
}

// socketTable is as a little-endian kernel prints it, with some lines that none does.
const socketTable = `  sl  local_address rem_address   st tx_queue rx_queue
   0: 00000000:1F90 00000000:0000 0A 00000000:00000000
   1: 020000C0:1F90 070000FA:C350 01 00000000:00000000
   2: 020000C0:1F90 070000FA:C351 06 00000000:00000000
   3: 020000C0:C000 076433C6:01BB 01 00000000:00000000
   4: 0000000000000000FFFF0000020000C0:0050 0000000000000000FFFF0000080100FA:0400 08 00000000:00000000
   5: 020000C0:1F90 0000FA:C350 01
   6: 020000C0:1F90 070000FA:10000 01
`

func TestSocketsWithPeersAreFound(t *testing.T) {
	want := []flowKey{{8080, netip.MustParseAddrPort("250.0.0.7:50000")}, {80, netip.MustParseAddrPort("250.0.1.8:1024")}}
	if got := peerSockets(strings.NewReader(socketTable)); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if got := peerSockets(strings.NewReader(strings.Repeat(socketTable, maxProbes))); len(got) != maxProbes {
		t.Errorf("a guest can ask for %d probes", len(got))
	}
}

func FuzzPeerInput(f *testing.F) {
	for _, name := range []string{"db.roost.internal.", "7.0.0.250.in-addr.arpa."} {
		query, _ := new(dns.Msg).SetQuestion(name, dns.TypeANY).Pack()
		f.Add(query)
	}
	f.Add([]byte(socketTable))
	f.Fuzz(func(t *testing.T, data []byte) {
		if answer := (&Gateway{spec: Spec{Peers: onePeer{}}}).answerPeerQuery(data); answer != nil {
			if err := new(dns.Msg).Unpack(answer); err != nil {
				t.Errorf("the answer is malformed: %v", err)
			}
		}
		for _, key := range peerSockets(strings.NewReader(string(data))) {
			if !PeerPrefix.Contains(key.remote.Addr()) {
				t.Errorf("a probe would come from %s", key.remote)
			}
		}
	})
}
