package egress

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

func listsOf(allow, deny string) Lists {
	return Lists{Allow: strings.Fields(allow), Deny: strings.Fields(deny)}
}

// reached tries a.test, which is at 203.0.113.7, b.test at 203.0.113.200, and a bare address.
func reached(t *testing.T, m *Matcher) string {
	g := NewGuard(nil)
	g.Enforce(m)
	var got []string
	for _, to := range [][2]string{{"a.test", "203.0.113.7"}, {"b.test", "203.0.113.200"}, {"", "198.51.100.9"}} {
		name, addr := to[0], netip.MustParseAddr(to[1])
		resolves := name != "" && g.MayResolve(name)
		if resolves {
			g.Learn(name, []netip.Addr{addr})
		}
		f := g.Begin(t.Context(), TCP, netip.AddrPortFrom(addr, 443), noLookup)
		switch {
		case f.Refused():
		case resolves:
			got = append(got, name)
		default:
			got = append(got, addr.String())
		}
		f.End()
	}
	return strings.Join(got, " ")
}

func TestAllowBeatsDeny(t *testing.T) {
	const all = "a.test b.test 198.51.100.9"
	for _, c := range []struct{ allow, deny, want string }{
		{"", Everywhere, ""},
		{"a.test", Everywhere, "a.test"},
		{"*.TEST", "203.0.113.7 " + Everywhere, "a.test b.test"},
		{"203.0.113.0/25", Everywhere, "203.0.113.7"},
		{"203.0.113.9/25", Everywhere, "203.0.113.7"},
		{Everywhere, Everywhere, all},
		{"", "203.0.113.7", "b.test 198.51.100.9"},
		{"", "0.0.0.0/1 128.0.0.0/1", ""},
		{"203.0.113.7", "203.0.113.0/24", "a.test 198.51.100.9"},
		{"203.0.113.0/24", "203.0.113.7 198.51.100.9", "a.test b.test"},
		{"203.0.113.7", "203.0.113.7/32 198.51.100.9", "a.test b.test"},
		{"", "::ffff:203.0.113.7", "b.test 198.51.100.9"},
	} {
		p, err := listsOf(c.allow, c.deny).Compile(true)
		if err != nil {
			t.Fatal(err)
		}
		if got := reached(t, p.For(nil)); got != c.want {
			t.Errorf("allow %q and deny %q reach %q, want %q", c.allow, c.deny, got, c.want)
		}
		if again, err := Parse(p.JSON()); err != nil || again.Digest() != p.Digest() {
			t.Errorf("%s is not read back: %v", p.JSON(), err)
		}
	}
}

func TestOnlyAnAllowListWithTheRightReplacesTheDefault(t *testing.T) {
	for _, c := range []struct {
		allow, deny string
		mayReplace  bool
		want        string
	}{
		{"", "", true, "follows"},
		{"203.0.113.7", "::/0", true, "follows"},
		{"", "203.0.113.7", true, "narrows"},
		{"a.test", Everywhere, true, "replaces"},
		{"a.test", Everywhere, false, "narrows"},
		{Everywhere, Everywhere, true, "replaces"},
		{Everywhere, Everywhere, false, "follows"},
	} {
		p, err := listsOf(c.allow, c.deny).Compile(c.mayReplace)
		got := "replaces"
		if p == nil {
			got = "follows"
		} else if p.Document().WithinDefault {
			got = "narrows"
		}
		if err != nil || got != c.want {
			t.Errorf("%+v: it %s, %v", c, got, err)
		}
	}
}

func TestBadLists(t *testing.T) {
	for _, c := range []struct{ allow, deny, want string }{
		{"a.test", "", "ALL_TRAFFIC"},
		{"a.test", "203.0.113.7", "ALL_TRAFFIC"},
		{"", "a.test", "is a domain"},
		{"https://a.test", Everywhere, "is not a domain"},
		{"a.test:443", Everywhere, "is not a domain"},
		{"", "203.0.113.0/33", "not an address or a range"},
		{"", "203.0.113.256", `denyOut: "203.0.113.256" is not an address`},
	} {
		if _, err := listsOf(c.allow, c.deny).Compile(true); fault.KindOf(err) != fault.Invalid || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAPolicyWithinAnotherGetsOnlyWhatBothAllow(t *testing.T) {
	for _, c := range []struct{ own, ceiling, want string }{
		{"a.test b.test", "a.test", "a.test"},
		{"a.test", "*.test", "a.test"},
		{"* 0.0.0.0/0", "b.test", "b.test"},
		{"* 0.0.0.0/0 !203.0.113.7", "*.test", "b.test"},
		{"*.test", "* 0.0.0.0/0 !203.0.113.7", "b.test"},
		{"198.51.100.9", "a.test", ""},
		{"a.test", "", "a.test"},
	} {
		if got := reached(t, policyOf(t, c.own).For(nil).Within(policyOf(t, c.ceiling).For(nil))); got != c.want {
			t.Errorf("%q within %q reaches %q, want %q", c.own, c.ceiling, got, c.want)
		}
	}

	// A range of its own does not spare a flow the ceiling's reading of names, even an open one.
	own := policyOf(t, "* 0.0.0.0/0").For(nil)
	g := NewGuard(nil)
	g.Enforce(own)
	g.Learn("a.test", addrs)
	honest, fronting := g.Begin(t.Context(), TCP, web, noLookup), g.Begin(t.Context(), TCP, web, noLookup)
	honest.Ask("a.test")
	fronting.Ask("b.test")
	g.Enforce(own.Within(policyOf(t, "a.test").For(nil)))
	if honest.Refused() || !honest.Strict() || !honest.RefusesHidden() || !fronting.Refused() || !g.Begin(t.Context(), UDP, web, noLookup).Refused() {
		t.Errorf("the ceiling does not hold: %+v", g.Report())
	}
}

func TestWithinDefaultIsNeverLostUnasked(t *testing.T) {
	p, err := Parse([]byte(`{"rules": [{"domain": "a.test", "action": "allow"}], "within_default": true}`))
	if err == nil {
		p, err = p.Apply(Edit{Add: rulesOf(t, "b.test")})
	}
	if err != nil || !p.Document().WithinDefault {
		t.Errorf("after an edit: %v, %v", p, err)
	}
	if _, err := Parse([]byte(`{"rules": [], "within_default": true}`)); fault.KindOf(err) != fault.Invalid {
		t.Errorf("without a rule: %v", err)
	}
}

func TestAnyPolicyCanBeListed(t *testing.T) {
	for targets, want := range map[string]Lists{
		"":                            {},
		"!*":                          {Deny: []string{Everywhere}},
		"builtin a.test:443 !b.test":  {Allow: []string{"builtin", "a.test:443"}, Deny: []string{Everywhere, "b.test"}},
		"* !b.test":                   {Allow: []string{"*"}, Deny: []string{Everywhere, "b.test"}},
		"* 0.0.0.0/0 !203.0.113.0/24": {Deny: []string{"203.0.113.0/24"}},
	} {
		if got := policyOf(t, targets).Lists(); !reflect.DeepEqual(got, want) {
			t.Errorf("%q is listed as %+v, want %+v", targets, got, want)
		}
	}
}
