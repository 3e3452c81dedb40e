package network

import (
	"errors"
	"net/netip"
	"testing"

	"pgregory.net/rapid"

	"github.com/roostvm/roost/internal/fault"
)

var testHostAddrs = parseRanges("203.0.113.1/32", "10.0.0.1/32", "2001:db8::1/128")

func testPolicy(t *testing.T, allow ...string) *policy {
	t.Helper()
	isHost := func(addr netip.Addr) (bool, error) { return testHostAddrs.contain(addr), nil }
	p, err := newPolicy(parseRanges(allow...), parseRanges("203.0.113.64/28", "10.0.0.2/32"), isHost)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestDecide(t *testing.T) {
	never := []string{
		"0.0.0.0", "0.1.2.3", "::", "127.0.0.1", "127.255.0.1", "::1", "::1%lo", "::ffff:127.0.0.1", "::127.0.0.1",
		"64:ff9b::7f00:1", "224.0.0.1", "239.255.255.250", "ff02::1", "255.255.255.255", "192.0.0.1", "192.0.0.2",
	}
	protected := []string{
		"169.254.169.254", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "169.254.170.2", "fd00:ec2::254",
		"168.63.129.16", "100.100.100.200", "192.0.0.192",
		"203.0.113.1", "10.0.0.1", "::ffff:203.0.113.1", "2001:db8::1", "203.0.113.70", "10.0.0.2",
	}
	privates := []string{
		"10.9.8.7", "172.16.0.1", "172.31.255.255", "192.168.1.1", "100.64.0.1", "100.127.255.255", "169.254.1.1",
		"fe80::1", "fe80::1%eth0", "fc00::1", "fd12::1", "::ffff:10.9.8.7", "64:ff9b::a09:807", "64:ff9b:1::1",
	}
	public := []string{
		"198.51.100.7", "203.0.113.80", "198.18.0.1", "240.0.0.1", "172.15.255.255", "172.32.0.0", "100.63.255.255",
		"100.128.0.0", "2001:db8::2", "::ffff:198.51.100.7", "64:ff9b::c633:6407",
	}
	want := func(p *policy, permitted bool, lists ...[]string) {
		t.Helper()
		for _, list := range lists {
			for _, addr := range list {
				err := p.decide(netip.MustParseAddr(addr))
				if permitted && err != nil || !permitted && !errors.Is(err, errRefused) {
					t.Errorf("allowing %v, %s: got %v, want permitted = %t", p.allow, addr, err, permitted)
				}
			}
		}
	}

	byDefault := testPolicy(t)
	want(byDefault, false, never, protected, privates)
	want(byDefault, true, public)

	everything := testPolicy(t, "0.0.0.0/0", "::/0")
	want(everything, false, never, protected)
	want(everything, true, privates, public)

	some := testPolicy(t, "10.9.1.2/16", "::ffff:192.168.1.0/120", "10.0.0.1/32", "10.0.0.2/32", "169.254.169.254/32")
	want(some, true, []string{"10.9.8.7", "::ffff:10.9.8.7", "192.168.1.1", "10.0.0.1", "10.0.0.2", "169.254.169.254"})
	want(some, false, []string{"10.8.0.1", "192.168.2.1", "203.0.113.1", "169.254.170.2"})

	if byDefault.decide(netip.Addr{}) == nil {
		t.Error("the zero address is permitted")
	}
}

func TestWrappedFormsGetTheSameDecision(t *testing.T) {
	p := testPolicy(t, "10.9.0.0/16")
	rapid.Check(t, func(t *rapid.T) {
		first := rapid.SampledFrom([]byte{0, 10, 100, 127, 169, 172, 192, 198, 224}).Draw(t, "first")
		rest := rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(t, "rest")
		plain := netip.AddrFrom4([4]byte{first, rest[0], rest[1], rest[2]})
		for _, wrapper := range []string{"::ffff:", "64:ff9b::"} {
			wrapped := netip.MustParseAddr(wrapper + plain.String())
			if a, b := p.decide(plain), p.decide(wrapped); (a == nil) != (b == nil) {
				t.Fatalf("%s: %v, but %s: %v", plain, a, wrapped, b)
			}
		}
	})
}

func TestDecideFailsClosed(t *testing.T) {
	broken := errors.New("no routing table")
	p := &policy{isHost: func(netip.Addr) (bool, error) { return false, broken }}
	if err := p.decide(netip.MustParseAddr("198.51.100.7")); !errors.Is(err, broken) {
		t.Errorf("got %v, want the lookup's error", err)
	}
}

func TestImpossibleConfigIsRejected(t *testing.T) {
	configs := []Config{{Allow: []netip.Prefix{{}}}, {Refuse: []netip.Prefix{{}}}, {MaxFlows: -1}}
	for _, prefix := range parseRanges("127.0.0.1/32", "127.0.0.0/8", "0.0.0.0/32", "::1/128", "::ffff:127.0.0.1/128", "192.0.0.1/32") {
		configs = append(configs, Config{Allow: []netip.Prefix{prefix}})
	}
	for _, config := range configs {
		if _, err := New(config); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: got %v, want it rejected", config, err)
		}
	}
}
