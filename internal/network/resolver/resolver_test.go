package resolver_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/miekg/dns"

	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/network/resolver"
)

const (
	working = "198.51.100.1"
	failing = "198.51.100.2"
	absent  = "198.51.100.3"
	mute    = "198.51.100.4"
)

// fixture is a Resolver whose name servers are the far ends of pipes.
type fixture struct {
	*resolver.Resolver
	resolvConf, hosts string
	dialled           []string
	// asked gets a signal when the mute server has read a query.
	asked chan struct{}
}

func newFixture(t testing.TB, servers ...string) *fixture {
	dir := t.TempDir()
	f := &fixture{resolvConf: filepath.Join(dir, "resolv.conf"), hosts: filepath.Join(dir, "hosts"), asked: make(chan struct{}, 2)}
	f.Resolver = resolver.New(resolver.Config{ResolvConf: f.resolvConf, Hosts: f.hosts, Dial: f.dial})
	conf := "search example.test\n"
	for _, server := range servers {
		conf += "nameserver " + server + "\n"
	}
	write(t, f.resolvConf, conf)
	return f
}

func (f *fixture) dial(ctx context.Context, _ string, server netip.AddrPort) (net.Conn, error) {
	addr := server.Addr().String()
	f.dialled = append(f.dialled, addr)
	if addr == absent || ctx.Err() != nil {
		return nil, errors.New("unreachable")
	}
	near, far := net.Pipe()
	go func() {
		conn := &dns.Conn{Conn: far}
		query, err := conn.ReadMsg()
		switch {
		case err != nil:
		case addr == mute:
			f.asked <- struct{}{}
		default:
			_ = conn.WriteMsg(serverReply(addr, query))
		}
	}()
	return near, nil
}

func serverReply(server string, query *dns.Msg) *dns.Msg {
	reply := new(dns.Msg).SetReply(query).SetEdns0(4096, false)
	switch name := query.Question[0].Name; {
	case server == failing:
		reply.Rcode = dns.RcodeServerFailure
	case name == "missing.test.":
		reply.Rcode = dns.RcodeNameError
	default:
		header := dns.RR_Header{Name: name, Rrtype: dns.TypeA, Class: dns.ClassINET}
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: net.ParseIP("203.0.113.9")}}
	}
	return reply
}

func write(t testing.TB, path, content string) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path+".new", []byte(content), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

func pack(t testing.TB, msg *dns.Msg) []byte {
	t.Helper()
	packed, err := msg.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func question(name string, qtype uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, qtype) }

// want checks the reply to a query, and returns it.
func (f *fixture) want(t *testing.T, query *dns.Msg, rcode int, addrs ...string) *dns.Msg {
	t.Helper()
	reply := new(dns.Msg)
	if err := reply.Unpack(f.Answer(t.Context(), egress.NewGuard(nil), pack(t, query), resolver.UDP)); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, record := range reply.Answer {
		got = append(got, record.(*dns.A).A.String())
	}
	if reply.Id != query.Id || reply.Rcode != rcode || !slices.Equal(got, addrs) {
		t.Errorf("want %s and %v, got\n%s", dns.RcodeToString[rcode], addrs, reply)
	}
	return reply
}

func (f *fixture) wantDialled(t *testing.T, servers ...string) {
	t.Helper()
	if !slices.Equal(f.dialled, servers) {
		t.Errorf("dialled %v, want %v", f.dialled, servers)
	}
	f.dialled = nil
}

func TestFailsOverAndRemembers(t *testing.T) {
	f := newFixture(t, absent, failing, working)
	f.want(t, question("a.test.", dns.TypeA), dns.RcodeSuccess, "203.0.113.9")
	f.wantDialled(t, absent, failing, working)
	f.want(t, question("missing.test.", dns.TypeA), dns.RcodeNameError)
	f.wantDialled(t, working)

	write(t, f.resolvConf, "nameserver "+failing+"\n")
	f.want(t, question("a.test.", dns.TypeA), dns.RcodeServerFailure)
	f.wantDialled(t, failing, failing)
}

func TestNoServerMeansTheLoopback(t *testing.T) {
	f := newFixture(t)
	f.want(t, question("a.test.", dns.TypeA), dns.RcodeSuccess, "203.0.113.9")
	f.wantDialled(t, "127.0.0.1")
}

func TestHostsFileComesFirst(t *testing.T) {
	f := newFixture(t, working)
	write(t, f.hosts, "127.0.1.1 self.test\n10.0.0.7 Mirror.test mirror # other.test\n10.0.0.8\tmirror\nfd00::1 mirror\nnonsense\n")
	f.want(t, question("mIRROR.test.", dns.TypeA), dns.RcodeSuccess, "10.0.0.7")
	f.want(t, question("mirror.", dns.TypeA), dns.RcodeSuccess, "10.0.0.7", "10.0.0.8")
	f.wantDialled(t)
	f.want(t, question("self.test.", dns.TypeA), dns.RcodeSuccess, "203.0.113.9")
	f.want(t, question("other.test.", dns.TypeA), dns.RcodeSuccess, "203.0.113.9")

	write(t, f.hosts, "10.0.0.9 mirror\n")
	f.want(t, question("mirror.", dns.TypeA), dns.RcodeSuccess, "10.0.0.9")
}

func TestAnsweredWithoutAServer(t *testing.T) {
	f := newFixture(t, working)
	f.want(t, question("a.test.", dns.TypeAAAA), dns.RcodeSuccess)
	f.want(t, new(dns.Msg).SetAxfr("test."), dns.RcodeRefused)
	f.want(t, new(dns.Msg).SetUpdate("test."), dns.RcodeNotImplemented)
	f.want(t, new(dns.Msg), dns.RcodeFormatError)
	for _, message := range [][]byte{nil, []byte("garbage"), pack(t, new(dns.Msg).SetReply(question("a.test.", dns.TypeA)))} {
		if answer := f.Answer(t.Context(), egress.NewGuard(nil), message, resolver.UDP); answer != nil {
			t.Errorf("%q is answered with %q", message, answer)
		}
	}
	f.wantDialled(t)
}

func TestEDNSOnlyWhenAskedFor(t *testing.T) {
	f := newFixture(t, working)
	for extra, query := range []*dns.Msg{question("a.test.", dns.TypeA), question("a.test.", dns.TypeA).SetEdns0(1400, true)} {
		if reply := f.want(t, query, dns.RcodeSuccess, "203.0.113.9"); len(reply.Extra) != extra {
			t.Errorf("want %d OPT records, got\n%s", extra, reply)
		}
	}
}

func TestCancelEndsTheWait(t *testing.T) {
	f := newFixture(t, mute)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-f.asked
		cancel()
	}()
	reply := new(dns.Msg)
	if err := reply.Unpack(f.Answer(ctx, egress.NewGuard(nil), pack(t, question("a.test.", dns.TypeA)), resolver.UDP)); err != nil || reply.Rcode != dns.RcodeServerFailure {
		t.Errorf("got %v and\n%s", err, reply)
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(pack(f, question("a.test.", dns.TypeA)))
	f.Add(pack(f, question("mirror.", dns.TypeA).SetEdns0(4096, true)))
	f.Add(pack(f, new(dns.Msg).SetUpdate("test.")))
	r := newFixture(f, working)
	write(f, r.hosts, "10.0.0.7 mirror\n")
	f.Fuzz(func(t *testing.T, message []byte) {
		r.dialled = nil
		answer := r.Answer(t.Context(), egress.NewGuard(nil), message, resolver.UDP)
		if answer == nil {
			return
		}
		reply := new(dns.Msg)
		if err := reply.Unpack(answer); err != nil || !reply.Response || len(answer) > 1232 || !slices.Equal(answer[:2], message[:2]) {
			t.Fatalf("%q is answered with %q: %v", message, answer, err)
		}
	})
}
