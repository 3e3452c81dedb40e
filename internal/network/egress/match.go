package egress

import (
	"iter"
	"net/netip"
	"slices"
	"strings"
)

// verdict is what rules say about one destination.
type verdict int

const (
	silent verdict = iota
	allowed
	denied
)

// clause joins the rules for one domain or one range.
type clause struct {
	allowAll, denyAll     bool
	allowPorts, denyPorts []PortRange
}

func (c *clause) add(rule Rule) {
	all, ports := &c.allowAll, &c.allowPorts
	if rule.Action == Deny {
		all, ports = &c.denyAll, &c.denyPorts
	}
	*all, *ports = *all || len(rule.Ports) == 0, append(*ports, rule.Ports...)
}

// on puts a rule that lists the port before one that lists none, and then deny
// before allow.
func (c *clause) on(port uint16) verdict {
	switch {
	case c == nil:
		return silent
	case hasPort(c.denyPorts, port):
		return denied
	case hasPort(c.allowPorts, port):
		return allowed
	case c.denyAll:
		return denied
	case c.allowAll:
		return allowed
	}
	return silent
}

// table finds rules in one lookup for each label of a name, or for each length of
// prefix in use, however many rules there are.
type table struct {
	// names has example.com under that key, and *.example.com under ".example.com".
	names  map[string]*clause
	rest   *clause
	ranges map[netip.Prefix]*clause
	// lengths are those of the ranges, longest first.
	lengths []int
}

func newTable(rules []Rule) table {
	t := table{names: map[string]*clause{}, ranges: map[netip.Prefix]*clause{}}
	for _, rule := range rules {
		if rule.Domain != "" {
			clauseAt(t.names, strings.TrimPrefix(rule.Domain, anyName)).add(rule)
		} else if prefix, err := netip.ParsePrefix(rule.CIDR); err == nil && prefix.Addr().Is4() { // guests have no IPv6
			clauseAt(t.ranges, prefix).add(rule)
			t.lengths = append(t.lengths, prefix.Bits())
		}
	}
	mergePorts(t.names)
	mergePorts(t.ranges)
	t.rest = t.names[""]
	slices.Sort(t.lengths)
	t.lengths = slices.Clone(slices.Compact(t.lengths))
	slices.Reverse(t.lengths)
	return t
}

func clauseAt[K comparable](clauses map[K]*clause, key K) *clause {
	if clauses[key] == nil {
		clauses[key] = &clause{}
	}
	return clauses[key]
}

func mergePorts[K comparable](clauses map[K]*clause) {
	for _, c := range clauses {
		c.allowPorts, c.denyPorts = merged(c.allowPorts), merged(c.denyPorts)
	}
}

// naming yields the clauses that name a host: exactly, and then by ever wider
// wildcards, short of "*".
func (t *table) naming(name string) iter.Seq[*clause] {
	return func(yield func(*clause) bool) {
		for i := range len(name) {
			if i > 0 && name[i] != '.' {
				continue
			}
			if c := t.names[name[i:]]; c != nil && !yield(c) {
				return
			}
		}
	}
}

func (t *table) onName(name string, port uint16) verdict {
	for c := range t.naming(name) {
		if v := c.on(port); v != silent {
			return v
		}
	}
	return silent
}

func (t *table) onAddress(to netip.AddrPort) verdict {
	for _, bits := range t.lengths {
		prefix, _ := to.Addr().Prefix(bits) // an invalid one is in no table
		if v := t.ranges[prefix].on(to.Port()); v != silent {
			return v
		}
	}
	return silent
}

// Matcher is a policy as it applies to one machine.
type Matcher struct {
	*Policy
	included []Rule
	presets  []*table
	// ceiling, if set, filters, and must allow whatever this one does.
	ceiling *Matcher
}

// Within returns a matcher that allows only what both do. m must have a rule.
func (m *Matcher) Within(ceiling *Matcher) *Matcher {
	both := *m
	if ceiling.Filters() {
		both.ceiling = ceiling
	}
	return &both
}

// layers yields each matcher that has a say, which is none if nothing is filtered.
func (m *Matcher) layers(yield func(*Matcher) bool) {
	for m != nil && m.Filters() && yield(m) {
		m = m.ceiling
	}
}

// For returns the policy for a machine whose image has these package hosts, each
// as NAME or NAME:PORT. It does not compile the policy again.
func (p *Policy) For(packageHosts []string) *Matcher {
	m := &Matcher{Policy: p}
	if p.builtIn {
		m.presets = append(m.presets, &builtInTable)
	}
	if p.image {
		m.included = imageRules(packageHosts)
		m.presets = append(m.presets, new(newTable(m.included)))
	}
	return m
}

// Included returns the rules that the policy's presets stand for: those from the
// image, and roost's own.
func (m *Matcher) Included() (image, builtIn []Rule) {
	if m.builtIn {
		return m.included, builtInRules
	}
	return nil, nil
}

// judgeName takes a name as Name returns it. The rules that name it come first,
// then the presets, then "*".
func (m *Matcher) judgeName(name string, port uint16) Reason {
	switch m.onName(name, port) {
	case allowed:
		return ""
	case denied:
		return Denied
	case silent:
	}
	if slices.ContainsFunc(m.presets, func(t *table) bool { return t.onName(name, port) == allowed }) || m.rest.on(port) == allowed {
		return ""
	}
	return NotAllowed
}

// judgeQuery lets a name resolve if it is allowed on any port. The lowest such port
// is 1, or starts an allowed range, or follows a denied one.
func (m *Matcher) judgeQuery(name string) Reason {
	reason := m.judgeName(name, 1)
	if reason == "" {
		return ""
	}
	clauses := slices.Collect(m.naming(name))
	for _, t := range m.presets {
		clauses = slices.AppendSeq(clauses, t.naming(name))
	}
	for _, c := range append(clauses, m.rest) {
		if c != nil && (slices.ContainsFunc(c.allowPorts, func(r PortRange) bool { return m.judgeName(name, r.First) == "" }) ||
			slices.ContainsFunc(c.denyPorts, func(r PortRange) bool { return r.Last+1 != 0 && m.judgeName(name, r.Last+1) == "" })) {
			return ""
		}
	}
	return reason
}
