package egress

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	"github.com/roostvm/roost/internal/fault"
)

// MaxRules bounds a policy.
const MaxRules = 20_000

// Document is a policy as it is written.
type Document struct {
	Rules []Rule `json:"rules"`
	// AllowECH admits TLS that may hide a second name behind the one that it shows.
	AllowECH bool `json:"allow_ech,omitzero"`
	// WithinDefault makes the policy narrow its organization's default, as that is at
	// any time, and not replace it.
	WithinDefault bool `json:"within_default,omitzero"`
}

// Policy is a checked and compiled Document. It never changes, so machines share it.
type Policy struct {
	doc    Document
	text   []byte
	digest string
	table
	builtIn, image bool
}

// Open is the policy without rules, which filters nothing, and Closed allows nothing.
var (
	Open, _   = compile(Document{})
	Closed, _ = compile(Document{Rules: []Rule{{Domain: anyName, Action: Deny}}})
)

// compile takes rules in their normal form.
func compile(doc Document) (*Policy, error) {
	if len(doc.Rules) > MaxRules {
		return nil, fault.New(fault.Invalid, "%d rules are too many; a policy has at most %d, so use wildcards and ranges", len(doc.Rules), MaxRules)
	}
	if doc.WithinDefault && len(doc.Rules) == 0 {
		return nil, fault.New(fault.Invalid, `"within_default" needs a rule; to follow the default as it is, run: roost policy reset`)
	}
	if doc.Rules == nil {
		doc.Rules = []Rule{}
	}
	p := &Policy{doc: doc, table: newTable(doc.Rules)}
	for _, rule := range doc.Rules {
		p.builtIn, p.image = p.builtIn || rule.Include != "", p.image || rule.Include == Defaults
	}
	p.text, _ = json.Marshal(doc) // it holds only strings and numbers
	if len(p.text) > MaxBytes {
		return nil, fault.New(fault.TooLarge, "the policy would be over the limit of %d bytes; use wildcards and ranges", MaxBytes)
	}
	sum := sha256.Sum256(p.text)
	p.digest = hex.EncodeToString(sum[:])
	return p, nil
}

// Document returns the policy's rules, which the caller must not change.
func (p *Policy) Document() Document { return p.doc }

// JSON returns the text that Parse makes the same policy of. The caller must not change it.
func (p *Policy) JSON() []byte { return p.text }

// Digest is the same for policies with the same JSON.
func (p *Policy) Digest() string { return p.digest }

// Filters reports whether the policy has any rule.
func (p *Policy) Filters() bool { return len(p.doc.Rules) > 0 }

// UsesImage reports whether the policy includes the package hosts of an image.
func (p *Policy) UsesImage() bool { return p.image }

// Beyond returns, in words, what the policy has and the other lacks.
func (p *Policy) Beyond(other *Policy) []string {
	known := map[string]bool{}
	for _, line := range other.lines() {
		known[line] = true
	}
	return slices.DeleteFunc(p.lines(), func(line string) bool { return known[line] })
}

func (p *Policy) lines() (lines []string) {
	if p.doc.AllowECH {
		lines = append(lines, "allow_ech")
	}
	if p.doc.WithinDefault {
		lines = append(lines, "within_default")
	}
	for _, rule := range p.doc.Rules {
		lines = append(lines, cmp.Or(rule.Action, "include")+" "+rule.Target())
	}
	return lines
}

// Edit changes some rules of a policy and leaves the others.
type Edit struct {
	// Add replaces any rule for the same target.
	Add []Rule
	// Remove takes out the rules for these targets, whatever their action.
	Remove []Rule
	// AllowECH, if set, replaces the policy's.
	AllowECH *bool
}

// Apply returns the policy with an edit made. No edit lifts the filtering: a policy
// that loses its last rule is Closed.
func (p *Policy) Apply(e Edit) (*Policy, error) {
	if len(e.Add)+len(e.Remove) == 0 {
		if e.AllowECH == nil {
			return nil, fault.New(fault.Invalid, `the change is empty; give rules under "add" or "remove", or "allow_ech"`)
		} else if !p.Filters() {
			return nil, fault.New(fault.Invalid, "nothing is filtered, so Encrypted Client Hello is not either; allow or deny some hosts first")
		}
	}
	present, dropped := map[string]bool{}, map[string]bool{}
	for _, rule := range p.doc.Rules {
		present[rule.Target()] = true
	}
	for _, rule := range e.Remove {
		if !present[rule.Target()] {
			return nil, fault.New(fault.Invalid, "the policy has no rule for %q, so nothing was changed; to see its rules, run: roost policy get", rule.Target())
		}
		dropped[rule.Target()] = true
	}
	var added []Rule
	if !p.Filters() && !slices.ContainsFunc(e.Add, func(r Rule) bool { return r.Action != Deny }) {
		added = []Rule{{Domain: anyName, Action: Allow}} // or denying one name would deny all
	}
	last := map[string]int{}
	added = append(added, e.Add...)
	for i, rule := range added {
		dropped[rule.Target()], last[rule.Target()] = true, i
	}
	rules := slices.DeleteFunc(slices.Clone(p.doc.Rules), func(r Rule) bool { return dropped[r.Target()] })
	for i, rule := range added {
		if last[rule.Target()] == i {
			rules = append(rules, rule)
		}
	}
	if len(rules) == 0 {
		return Closed, nil
	}
	return compile(Document{Rules: rules, AllowECH: *cmp.Or(e.AllowECH, &p.doc.AllowECH), WithinDefault: p.doc.WithinDefault})
}
