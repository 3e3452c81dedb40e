package egress

import (
	"context"
	"fmt"
	"net/netip"
	"testing"
	"time"
)

var (
	web   = netip.MustParseAddrPort("203.0.113.7:443")
	addrs = []netip.Addr{web.Addr()}
)

func noLookup(context.Context, string) {}

func guardOf(t *testing.T, targets string) *Guard {
	g := NewGuard(nil)
	g.Enforce(policyOf(t, targets).For(nil))
	return g
}

func lastRefusal(g *Guard) string {
	for _, r := range g.Report().Records {
		if r.Reason != "" {
			return fmt.Sprint(r.Host, " ", r.Reason)
		}
	}
	return ""
}

// Each flow goes to an address that a.test has resolved to.
func TestAFlowIsJudgedAlikeBeforeAndAfterThePolicyComes(t *testing.T) {
	ask := func(name string) func(*Flow) { return func(f *Flow) { f.Ask(name) } }
	silence, hide, tunnel := func(*Flow) {}, (*Flow).Hide, func(f *Flow) { f.Flaw(Unreadable) }
	for _, c := range []struct {
		policy, protocol string
		then             func(*Flow)
		want             string
	}{
		{"a.test", TCP, silence, ""},
		{"a.test", TCP, ask("A.TEST."), ""},
		{"a.test", TCP, ask("b.test"), "b.test name_mismatch"},
		{"a.test b.test", TCP, ask("b.test"), "b.test name_mismatch"},
		{"a.test", TCP, ask(""), "a.test no_name"},
		{"a.test", TCP, ask("203.0.113.7"), "a.test no_name"},
		{"a.test", TCP, hide, "a.test encrypted_name"},
		{"a.test", TCP, tunnel, "a.test unreadable"},
		{"a.test", UDP, silence, "a.test udp"},
		{"a.test:80", TCP, silence, "a.test port_not_allowed"},
		{"b.test", TCP, silence, "a.test not_allowed"},
		{"* !a.test", TCP, silence, "a.test denied"},
		{"a.test !203.0.113.0/24", TCP, silence, "a.test denied"},
		{"203.0.113.0/24", TCP, ask("b.test"), ""},
		{"203.0.113.0/24", TCP, hide, ""},
		{"203.0.113.0/24", TCP, tunnel, ""},
		{"203.0.113.0/24:443", UDP, silence, ""},
		{"203.0.113.0/24 !b.test", TCP, ask("b.test"), "b.test denied"},
		{"203.0.113.0/24", TCP, (*Flow).RefusePrivate, "a.test private_address"},
	} {
		for _, late := range []bool{false, true} {
			g := guardOf(t, c.policy)
			if late {
				g = NewGuard(nil)
			}
			g.Learn("a.test.", addrs)
			f := g.Begin(t.Context(), c.protocol, web, noLookup)
			c.then(f)
			g.Enforce(policyOf(t, c.policy).For(nil))
			if got := lastRefusal(g); got != c.want || f.Refused() != (c.want != "") {
				t.Errorf("%s under %q, late %v: got %q, want %q", c.protocol, c.policy, late, got, c.want)
			}
		}
	}
}

func TestAllowECH(t *testing.T) {
	p, _ := compile(Document{Rules: rulesOf(t, "a.test"), AllowECH: true})
	g := NewGuard(nil)
	g.Enforce(p.For(nil))
	g.Learn("a.test", addrs)
	f := g.Begin(t.Context(), TCP, web, noLookup)
	if f.Hide(); f.Refused() || f.RefusesHidden() {
		t.Error(lastRefusal(g))
	}
}

func TestAnOldAddressIsLookedUpAgain(t *testing.T) {
	for _, c := range []struct {
		policy           string
		still            bool
		lookups, refusal string
	}{
		{"a.test", true, "a.test", ""},
		{"a.test", false, "a.test", "203.0.113.7 direct_address"},
		{"b.test", true, "", "203.0.113.7 direct_address"},
	} {
		g, lookups := guardOf(t, c.policy), ""
		g.Learn("a.test", addrs)
		g.now = func() time.Time { return time.Now().Add(addressLife) }
		g.Begin(t.Context(), TCP, web, func(_ context.Context, name string) {
			if lookups += name; c.still {
				g.Learn(name, addrs)
			}
		})
		if lookups != c.lookups || lastRefusal(g) != c.refusal {
			t.Errorf("%+v: looked up %q, and refused %q", c, lookups, lastRefusal(g))
		}
	}
}

func TestAGuestCannotGrowTheGuardOrHideWhatItReached(t *testing.T) {
	g := guardOf(t, "*.a.test")
	g.Learn("www.a.test", addrs)
	g.Begin(t.Context(), TCP, web, noLookup).Count(3, 5)
	for i := range 3 * maxAddresses {
		g.MayResolve(fmt.Sprintf("\x1b%d.b.test", i))
		g.Learn(fmt.Sprintf("%d.a.test", i), []netip.Addr{netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), web.Addr()})
	}
	loaded := guardOf(t, "*.a.test")
	if err := loaded.Load(g.Save(Urgent)); err != nil || g.Save(Minor) != nil {
		t.Fatalf("loading gave %v, or there is still something to save", err)
	}
	report := loaded.Report()
	if len(loaded.addresses) > maxAddresses || len(loaded.addresses[web.Addr()]) != maxNamesPerAddress ||
		len(report.Records) != maxRecords+1 || report.Dropped != 3*maxAddresses-maxRecords {
		t.Fatalf("there are %d addresses and %d records, and %d were dropped", len(loaded.addresses), len(report.Records), report.Dropped)
	}
	if r := report.Records[maxRecords]; r.Host != "www.a.test" || r.Count != 1 || r.Sent != 3 || r.Received != 5 || r.Address != web.Addr() {
		t.Errorf("the oldest record is %+v", r)
	}
	if host := report.Records[0].Host; host != `\x1b3071.b.test` {
		t.Errorf("the latest record is of %q", host)
	}
}
