package egress

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// Everywhere is the range of all addresses that a guest can reach.
const Everywhere = "0.0.0.0/0"

var everywhere = netip.MustParsePrefix(Everywhere)

// Lists are rules in E2B's form: all is allowed that Deny does not hold, and Allow beats
// Deny however narrow that is. Deny has addresses and ranges, and Allow domains too.
type Lists struct {
	Allow []string `json:"allow,omitzero"`
	Deny  []string `json:"deny,omitzero"`
}

// Compile returns the policy that does the same, or nil if following the organization's
// default does. Denying never opens anything, so the policy stays within that default,
// unless mayReplace is set and the lists deny all but what they name.
func (l Lists) Compile(mayReplace bool) (*Policy, error) {
	allow, names, err := readList(l.Allow)
	if err != nil {
		return nil, fault.New(fault.Invalid, "allowOut: %v", err)
	}
	deny, deniedNames, err := readList(l.Deny)
	closed := slices.Contains(deny, everywhere)
	switch {
	case err != nil:
		return nil, fault.New(fault.Invalid, "denyOut: %v", err)
	case len(deniedNames) > 0:
		return nil, fault.New(fault.Invalid, "denyOut takes addresses and ranges, and %q is a domain; deny %s, and allow the domains that you need",
			deniedNames[0].Domain, Everywhere)
	case len(names) > 0 && !closed:
		return nil, fault.New(fault.Invalid, "allowOut has the domain %q, which limits nothing unless all else is denied; add %s (ALL_TRAFFIC) to denyOut",
			names[0].Domain, Everywhere)
	}
	doc := Document{WithinDefault: !closed || !mayReplace}
	deny = slices.DeleteFunc(deny, func(d netip.Prefix) bool {
		return slices.ContainsFunc(allow, func(a netip.Prefix) bool { return a.Bits() <= d.Bits() && a.Contains(d.Addr()) })
	})
	switch {
	case len(deny) == 0 && doc.WithinDefault:
		return nil, nil
	case len(deny) == 0:
		return Open, nil
	case closed && len(allow)+len(names) == 0:
		return Closed, nil
	case closed: // a denied range would beat an allowed name, and says nothing more
		doc.Rules = slices.Concat(names, rangeRules(allow, Allow))
	default:
		doc.Rules = slices.Concat([]Rule{{Domain: anyName, Action: Allow}, {CIDR: Everywhere, Action: Allow}},
			rangeRules(deny, Deny), rangeRules(allow, Allow))
	}
	return compile(doc)
}

// readList leaves out IPv6, which guests do not have.
func readList(entries []string) (ranges []netip.Prefix, names []Rule, _ error) {
	for _, entry := range entries {
		entry = strings.TrimSpace(entry)
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			entry = prefix.Masked().String()
		}
		if !meantAsAddress(entry) {
			domain, err := normalDomain(entry)
			if err != nil {
				return nil, nil, err
			}
			names = append(names, Rule{Domain: domain, Action: Allow})
			continue
		}
		cidr, err := normalCIDR(entry)
		if err != nil {
			return nil, nil, err
		}
		if prefix := netip.MustParsePrefix(cidr); prefix.Addr().Is4() {
			ranges = append(ranges, prefix)
		}
	}
	return ranges, names, nil
}

// meantAsAddress is true of a misspelt one too, whose error must not speak of domains.
func meantAsAddress(entry string) bool {
	before, _, _ := strings.Cut(entry, "/")
	_, err := netip.ParseAddr(before)
	return err == nil || before != "" && strings.Trim(before, "0123456789.") == ""
}

func rangeRules(ranges []netip.Prefix, action string) (rules []Rule) {
	for _, prefix := range ranges {
		rules = append(rules, Rule{CIDR: prefix.String(), Action: action})
	}
	return rules
}

// Lists describes any policy in that form, which has no precedence but its own and no
// ports or presets: each rule is there as ParseTarget takes it.
func (p *Policy) Lists() (l Lists) {
	if !p.Filters() {
		return l
	}
	allowsAll := func(c *clause) bool { return c != nil && c.allowAll && !c.denyAll }
	open := allowsAll(p.rest) && allowsAll(p.ranges[everywhere])
	if !open {
		l.Deny = []string{Everywhere}
	}
	for _, rule := range p.doc.Rules {
		switch target := rule.Target(); {
		case (target == anyName || target == Everywhere) && (open || rule.Action == Deny):
		case rule.Action == Deny:
			l.Deny = append(l.Deny, target)
		default:
			l.Allow = append(l.Allow, target)
		}
	}
	return l
}
