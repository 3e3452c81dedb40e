package network_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/testnet"
)

const (
	otherHost   = "198.51.100.8"
	privateHost = "10.9.0.7"
)

// guarded is a guest in a world where a.test and b.test are at publicHost, c.test at
// otherHost, and inner.test at privateHost.
type guarded struct {
	*guest
	w     *world
	names *testnet.DNS
	guard *egress.Guard
}

func newGuarded(t *testing.T, config network.Config, spec network.Spec) *guarded {
	config.Resolvers, config.Hosts = []netip.AddrPort{netip.MustParseAddrPort(testnet.DNSAddr)}, writeFile(t, publicHost+" hosts.test\n")
	g := &guarded{w: newWorld(t, config), guard: egress.NewGuard(nil)}
	g.names = g.w.DNS()
	for name, addr := range map[string]string{"a.test": publicHost, "b.test": publicHost, "c.test": otherHost, "inner.test": privateHost} {
		g.names.Set(name, addr)
	}
	spec.Guard = g.guard
	g.guest = g.w.attach(spec)
	return g
}

// allow makes the targets the whole policy.
func (g *guarded) allow(targets ...string) {
	g.t.Helper()
	policy := egress.Open
	for _, target := range targets {
		rule, err := egress.ParseTarget(target, egress.Allow)
		check(g.t, err)
		policy, err = policy.Apply(egress.Edit{Add: []egress.Rule{rule}})
		check(g.t, err)
	}
	g.guard.Enforce(policy.For(nil))
}

func (g *guarded) query(protocol string, query *dns.Msg) *dns.Msg {
	g.t.Helper()
	conn := &dns.Conn{Conn: g.dial(protocol, gatewayDNS)}
	defer conn.Close()
	check(g.t, conn.WriteMsg(query))
	reply, err := conn.ReadMsg()
	check(g.t, err)
	return reply
}

func (g *guarded) resolve(names ...string) {
	g.t.Helper()
	for _, name := range names {
		if reply := g.query("udp", new(dns.Msg).SetQuestion(name+".", dns.TypeA)); len(reply.Answer) == 0 {
			g.t.Fatalf("%s does not resolve:\n%s", name, reply)
		}
	}
}

func (g *guarded) wantRecord(want string) {
	g.t.Helper()
	var all []string
	for _, r := range g.guard.Report().Records {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%s:%d %s", r.Host, r.Port, r.Reason)))
	}
	if !slices.Contains(all, want) {
		g.t.Errorf("the records are %q, without %q", all, want)
	}
}

func get(host string) string { return "GET / HTTP/1.1\r\nHost: " + host + "\r\n\r\n" }

func send(t testing.TB, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	check(t, err)
}

func TestOnlyAnAllowedNameReachesTheResolver(t *testing.T) {
	g := newGuarded(t, network.Config{}, network.Spec{})
	g.allow("a.test", "*.wild.test")
	for _, protocol := range []string{"udp", "tcp"} {
		for _, name := range []string{"b.test.", "x.a.test.", `x\.wild.test.`, `\000.wild.test.`, "hosts.test.", ".", "7.100.51.198.in-addr.arpa."} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeANY, dns.TypeHTTPS, 4242} {
				if reply := g.query(protocol, new(dns.Msg).SetQuestion(name, kind)); reply.Rcode != dns.RcodeRefused {
					t.Errorf("%s, type %d, over %s:\n%s", name, kind, protocol, reply)
				}
			}
		}
	}
	two := new(dns.Msg).SetQuestion("a.test.", dns.TypeA)
	two.Question = append(two.Question, dns.Question{Name: "b.test.", Qtype: dns.TypeA, Qclass: dns.ClassINET})
	g.query("udp", two)
	g.query("udp", new(dns.Msg).SetQuestion("a.test.", 4242))
	g.resolve(network.LocalName)
	if queries := g.names.Queries(); len(queries) > 0 {
		t.Fatalf("the resolver got %v", queries)
	}
	g.wantRecord("b.test:0 not_allowed")

	laden := new(dns.Msg).SetQuestion("A.tEsT.", dns.TypeA).SetEdns0(4000, true)
	laden.CheckingDisabled, laden.AuthenticatedData = true, true
	laden.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_LOCAL{Code: 65001, Data: []byte("secret")}}
	laden.Ns = []dns.RR{&dns.TXT{Hdr: dns.RR_Header{Name: "secret.", Rrtype: dns.TypeTXT}, Txt: []string{"secret"}}}
	if reply := g.query("udp", laden); len(reply.Answer) != 1 || reply.Question[0].Name != "A.tEsT." {
		t.Errorf("an allowed name got:\n%s", reply)
	}
	g.resolve("a.test")
	queries := g.names.Queries()
	if queries[0].Id = queries[1].Id; queries[0].String() != queries[1].String() {
		t.Errorf("the resolver can tell\n%s\nfrom\n%s", queries[0], queries[1])
	}
}

func TestOnlyAllowedAddressesAreReached(t *testing.T) {
	g := newGuarded(t, network.Config{Allow: []netip.Prefix{netip.MustParsePrefix("10.8.0.0/16")}}, network.Spec{})
	for _, address := range []string{publicHost + ":7", publicHost + ":8", otherHost + ":7", privateHost + ":7", "10.8.0.7:7"} {
		g.w.serve(address, echo)
		g.w.echoPackets(address)
	}
	g.names.Alias("alias.test", "a.test")
	g.names.Set("opened.test", "10.8.0.7")
	g.allow("alias.test:7", "inner.test", "opened.test", privateHost)
	g.wantRefused(publicHost + ":7")
	g.wantRefused("10.8.0.7:7")
	g.wantRecord(publicHost + ":7 direct_address")

	g.resolve("alias.test", "inner.test", "opened.test")
	wantEcho(t, g.dial("tcp", publicHost+":7"), "no line")
	wantEcho(t, g.dial("tcp", "10.8.0.7:7"), "opened by the operator\n")
	for _, address := range []string{publicHost + ":8", otherHost + ":7", privateHost + ":7"} {
		g.wantRefused(address)
	}
	g.wantRecord("alias.test:7")
	g.wantRecord("alias.test:8 port_not_allowed")
	g.wantRecord("inner.test:7 private_address")

	g.allow("alias.test", "198.51.100.8/31:7")
	wantEcho(t, g.dial("tcp", otherHost+":7"), get("any.test"))
	byName := g.dial("udp", publicHost+":7")
	send(t, byName, "lost")
	wantEcho(t, g.dial("udp", otherHost+":7"), "by range")
	wantSilence(t, byName)
	g.wantRecord("alias.test:7 udp")
}

func TestNoByteOfAnotherNamesRequestPasses(t *testing.T) {
	g := newGuarded(t, network.Config{}, network.Spec{})
	received := make(chan string)
	for _, port := range []string{":80", ":8080"} {
		g.w.serve(publicHost+port, func(conn *net.TCPConn) {
			all, _ := io.ReadAll(io.TeeReader(conn, conn))
			received <- string(all)
		})
	}
	g.allow("a.test", "c.test")
	g.resolve("a.test")
	for _, port := range []string{":80", ":8080"} {
		for _, first := range []string{"", get("a.test")} {
			for _, forbidden := range []string{
				get("b.test"), get("c.test"), get(publicHost), "GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n",
				"CONNECT a.test:22 HTTP/1.1\r\nHost: a.test\r\n\r\n", "GET / HTTP/1.0\r\n\r\n", "GET / HTTP/1.1\n",
			} {
				conn := g.dial("tcp", publicHost+port)
				wantEcho(t, conn, first)
				before := g.Stats().Sent
				send(t, conn, forbidden[:9])
				eventually(t, "the gateway has the first piece", func() bool { return g.Stats().Sent > before })
				send(t, conn, forbidden[9:])
				wantReset(t, conn)
				if got := <-received; got != first {
					t.Errorf("of %q, port %s got %q", forbidden, port, got)
				}
			}
		}
	}
	g.wantRecord("b.test:80 name_mismatch")
	g.wantRecord("a.test:80 no_name")
	if g.names.Asked("b.test") {
		t.Error("the resolver was asked for b.test")
	}
}

func TestTLSMustNameAnAllowedHost(t *testing.T) {
	g, authority := newGuarded(t, network.Config{}, network.Spec{}), testnet.NewAuthority(t)
	g.w.ServeHTTPS(publicHost+":443", authority.Issue("a.test", "b.test", "hosts.test", publicHost), http.NotFoundHandler())
	g.allow("a.test", "hosts.test")
	g.resolve("a.test")
	// The guest has not resolved hosts.test, which leads to the same address.
	for _, name := range []string{publicHost, "b.test", "a.test", "hosts.test"} {
		want := name == "a.test" || name == "hosts.test"
		for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
			conn := tls.Client(g.dial("tcp", publicHost+":443"), &tls.Config{ServerName: name, RootCAs: authority.Pool(), MaxVersion: version})
			if err := conn.Handshake(); (err == nil) != want {
				t.Errorf("%s: %v", name, err)
			} else if want {
				send(t, conn, get(name))
				wantRead(t, conn, "HTTP/1.1 404")
			}
		}
	}
	g.wantRecord("b.test:443 name_mismatch")
	g.wantRecord("a.test:443 no_name")
}

func TestTheServerMaySpeakFirst(t *testing.T) {
	g := newGuarded(t, network.Config{}, network.Spec{Interceptor: &interceptor{}})
	g.allow("a.test")
	g.resolve("a.test")
	for _, port := range []string{":22", ":443"} {
		g.w.serve(publicHost+port, func(conn *net.TCPConn) {
			_, _ = io.WriteString(conn, "SSH-2.0-server\r\n")
			echo(conn)
		})
		conn := g.dial("tcp", publicHost+port)
		wantRead(t, conn, "SSH-2.0-server\r\n")
		wantEcho(t, conn, "SSH-2.0-client\r\n")
		wantEcho(t, conn, "\x00\x00\x01\x14")
	}
}

func TestAChangeCutsWhatItForbidsAndNoMore(t *testing.T) {
	var arrivals atomic.Int64
	g := newGuarded(t, network.Config{}, network.Spec{OnData: func() { arrivals.Add(1) }})
	g.w.serve(publicHost+":80", echo)
	g.w.serve(otherHost+":7", echo)
	g.w.echoPackets(otherHost + ":7")
	g.resolve("a.test", "b.test")
	open := func(protocol, address, first string) net.Conn {
		conn := g.dial(protocol, address)
		wantEcho(t, conn, first)
		return conn
	}
	const half = "GET / HTTP/1.1\r\nHo"
	kept, halfway, turning := open("tcp", publicHost+":80", get("a.test")), open("tcp", publicHost+":80", half), open("tcp", publicHost+":80", half)
	cut := []net.Conn{open("tcp", publicHost+":80", get("b.test")), open("tcp", publicHost+":80", "\x00"), open("tcp", otherHost+":7", "direct")}
	datagrams := open("udp", otherHost+":7", "direct")
	wantSilence(t, datagrams)

	before := arrivals.Load()
	g.allow("a.test")
	for _, conn := range cut {
		wantReset(t, conn)
	}
	send(t, datagrams, "lost")
	wantSilence(t, datagrams)
	if arrivals.Load() != before {
		t.Error("the cuts would have woken the machine")
	}
	wantEcho(t, kept, get("a.test"))
	wantEcho(t, halfway, "st: a.test\r\n\r\n")
	send(t, turning, "st: b.test\r\n\r\n")
	wantReset(t, turning)
	wantEcho(t, g.dial("tcp", publicHost+":80"), get("a.test")) // by the address that it had

	g.allow()
	wantEcho(t, kept, "anything")
	wantEcho(t, datagrams, "again")
}

// noPeers is the view of a guest that has left its private networks, or never joined one.
type noPeers struct{ joined bool }

func (p noPeers) Joined() bool { return p.joined }

func (noPeers) Address(context.Context, string) (netip.Addr, error) { return netip.Addr{}, nil }
func (noPeers) Name(context.Context, netip.Addr) (string, error)    { return "", nil }

func (noPeers) Connect(context.Context, netip.AddrPort) (*network.PeerConn, error) {
	return nil, errors.ErrUnsupported
}

func TestAGuestThatNeverJoinedReachesHostsInThePeersRange(t *testing.T) {
	const mirror = "250.0.0.7:7"
	g := newGuarded(t, network.Config{}, network.Spec{Peers: noPeers{}})
	g.w.serve(mirror, echo)
	g.w.echoPackets(mirror)
	wantEcho(t, g.dial("tcp", mirror), "a stream")
	wantEcho(t, g.dial("udp", mirror), "a datagram")
}

func TestDatagramsToAPeerGoNowhere(t *testing.T) {
	const peer = "250.0.0.7:7"
	g := newGuarded(t, network.Config{}, network.Spec{Peers: noPeers{joined: true}})
	g.w.echoPackets(peer)
	g.w.echoPackets(publicHost + ":7")
	toPeer := g.dial("udp", peer)
	send(t, toPeer, "lost")
	wantEcho(t, g.dial("udp", publicHost+":7"), "later")
	wantSilence(t, toPeer)
	if records := g.guard.Report().Records; len(records) != 1 || g.Stats().Sent != int64(len("later")) {
		t.Errorf("it counts as egress: %+v, %+v", records, g.Stats())
	}
}
