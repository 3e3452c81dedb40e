package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func TestPrecedenceOfNames(t *testing.T) {
	for _, c := range []struct {
		policy, name string
		port         uint16
		want         Reason
	}{
		{"a.test", "a.test", 443, ""},
		{"a.test", "www.a.test", 443, NotAllowed},
		{"a.test", "aa.test", 443, NotAllowed},
		{"*.a.test", "x.y.a.test", 443, ""},
		{"*.a.test", "a.test", 443, NotAllowed},
		{"*.a.test", "xa.test", 443, NotAllowed},
		{"!a.test", "b.test", 443, NotAllowed},
		{"* !a.test", "b.test", 443, ""},
		{"* !*.a.test", "x.a.test", 443, Denied},
		{"!*.a.test x.a.test", "x.a.test", 443, ""},
		{"*.test !*.a.test", "x.a.test", 443, Denied},
		{"!*.test *.a.test", "x.a.test", 443, ""},
		{"a.test !a.test", "a.test", 443, Denied},
		{"!a.test a.test:443", "a.test", 443, ""},
		{"a.test !a.test:22", "a.test", 22, Denied},
		{"a.test:80,8000-8100", "a.test", 8100, ""},
		{"a.test:80,8000-8100", "a.test", 8101, NotAllowed},
		{"*.test a.test:80", "a.test", 22, ""},
		{"* !*:25", "a.test", 25, NotAllowed},
		{"defaults !*", "github.com", 22, ""},
		{"defaults", "api.anthropic.com", 443, ""},
		{"defaults", "api.anthropic.com", 22, NotAllowed},
		{"defaults !*.github.com", "api.github.com", 443, Denied},
		{"defaults", "mirror.test", 80, ""},
		{"defaults", "npm.test", 4873, ""},
		{"defaults", "npm.test", 443, NotAllowed},
		{"defaults !mirror.test", "mirror.test", 80, Denied},
		{"defaults", "x.wild.test", 443, NotAllowed},
		{"builtin", "mirror.test", 80, NotAllowed},
		{"builtin", "pypi.org", 443, ""},
	} {
		m := policyOf(t, c.policy).For([]string{"mirror.test", "npm.test:4873", "*.wild.test", "*", "0.0.0.0/0"})
		if got := m.judgeName(c.name, c.port); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestNamesFromGuests(t *testing.T) {
	for text, want := range map[string]string{
		"A.Test.": "a.test", "_srv._tcp.a-b.test": "_srv._tcp.a-b.test", "1a": "1a",
		"": "", ".": "", "a..test": "", "a.test..": "", `evil\.a.test`: "", "a.test\x00": "", "a .test": "", "user@a.test": "",
		"a.test:443": "", "\u212a.test": "", "203.0.113.7": "", "2130706433": "", "[::1]": "", strings.Repeat("a", 64): "",
	} {
		if got, ok := Name(text); ok != (want != "") || ok && got != want {
			t.Errorf("%q gives %q, %v", text, got, ok)
		}
	}
}

// slowly judges by the documented precedence, rule by rule. rank says how closely a
// rule fits the destination, or -1.
func slowly(rules []Rule, port uint16, rank func(Rule) int) verdict {
	best, v := -1, silent
	for _, r := range rules {
		listed := slices.ContainsFunc(r.Ports, func(p PortRange) bool { return p.First <= port && port <= p.Last })
		if rank(r) < 0 || len(r.Ports) > 0 && !listed {
			continue
		}
		score, says := rank(r)*4, allowed
		if listed {
			score += 2
		}
		if r.Action == Deny {
			score, says = score+1, denied
		}
		if score > best {
			best, v = score, says
		}
	}
	return v
}

func FuzzMatcher(f *testing.F) {
	f.Add("a.test !*.a.test *.b.a.test:80-90 !*:25 *", "x.b.a.test", uint32(0), uint16(85))
	f.Add("!a.test:1-443 *.test:443 10.0.0.0/8:22 !10.1.0.0/16 10.1.2.3", "A.test.", uint32(0x0a010203), uint16(22))
	f.Fuzz(func(t *testing.T, targets, asked string, ip uint32, port uint16) {
		var rules []Rule
		for target := range strings.FieldsSeq(targets) {
			action := Allow
			if target[0] == '!' {
				action, target = Deny, target[1:]
			}
			if rule, err := ParseTarget(target, action); err == nil && rule.Include == "" && len(rules) < 16 {
				rules = append(rules, rule)
			}
		}
		p, _ := compile(Document{Rules: rules})
		m, addr := p.For(nil), netip.AddrFrom4([4]byte{byte(ip >> 24), byte(ip >> 16), byte(ip >> 8), byte(ip)})
		if got, want := m.onAddress(netip.AddrPortFrom(addr, port)), slowly(rules, port, func(r Rule) int {
			if prefix, err := netip.ParsePrefix(r.CIDR); err == nil && prefix.Contains(addr) {
				return prefix.Bits()
			}
			return -1
		}); got != want {
			t.Fatalf("%s port %d: got %v, want %v", addr, port, got, want)
		}
		name, ok := Name(asked)
		if !ok {
			return
		}
		allows := func(port uint16) bool {
			return slowly(rules, port, func(r Rule) int {
				if suffix, wild := strings.CutPrefix(r.Domain, "*"); wild && strings.HasSuffix(name, suffix) || r.Domain == name {
					return len(suffix)
				}
				return -1
			}) == allowed
		}
		if got := m.judgeName(name, port); (got == "") != allows(port) {
			t.Fatalf("%s port %d: got %q", name, port, got)
		}
		ports := []uint16{1, port}
		for _, rule := range rules {
			for _, r := range rule.Ports {
				ports = append(ports, r.First-1, r.First, r.Last, r.Last+1)
			}
		}
		if got := m.judgeQuery(name); (got == "") != slices.ContainsFunc(ports, func(p uint16) bool { return p != 0 && allows(p) }) {
			t.Fatalf("a query for %s: got %q", name, got)
		}
	})
}

func BenchmarkMatcher(b *testing.B) {
	for _, count := range []int{10, 10_000} {
		var targets strings.Builder
		for i := range count / 2 {
			fmt.Fprintf(&targets, "*.host%d.test 10.%d.%d.0/24 ", i, i/256, i%256)
		}
		m, to := policyOf(b, targets.String()).For(nil), netip.MustParseAddrPort("203.0.113.7:443")
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if m.onAddress(to) != silent || m.judgeName("a.b.host3.test", to.Port()) != "" {
					b.Fatal("the verdict is wrong")
				}
			}
		})
	}
}
