package console

import (
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network/egress"
)

// shownRules and shownRecords bound the tables. A policy may have 20,000 rules.
const shownRules, shownRecords = 100, 100

func (c *console) egressRoutes() []route {
	return []route{
		{"GET " + one + "/egress", tab("egress", showEgress)},
		{"GET " + one + "/egress/rule", askRule},
		{"POST " + one + "/egress/rule", addRules},
		{"POST " + one + "/egress/allow", allowRefused},
		{"POST " + one + "/egress/remove", removeRule},
		{"POST " + one + "/egress/reset", resetPolicy},
	}
}

// traffic is what a machine may reach, and what it has tried to.
type traffic struct {
	// source is that of client.PolicyInForce.
	source           string
	rules            []egress.Rule
	refused, reached []client.EgressRecord
}

func showEgress(r request, m client.MachineInfo) (templ.Component, error) {
	policy, err := r.machine().NetworkPolicy().Get(r.Context())
	if err != nil {
		return nil, err
	}
	report, err := r.machine().Egress(r.Context())
	if err != nil {
		return nil, err
	}
	t := traffic{source: policy.Source}
	for _, record := range report.Records {
		if record.Reason == "" {
			t.reached = append(t.reached, record)
		} else {
			t.refused = append(t.refused, record)
		}
	}
	for _, rule := range policy.Rules {
		t.rules = append(t.rules, egress.Rule{Domain: rule.Domain, CIDR: rule.CIDR, Action: rule.Action, Include: rule.Include, Ports: ranges[egress.PortRange](rule.Ports)})
	}
	return egressTab(r, m, t), nil
}

// ranges converts between the client's ports and the server's.
func ranges[To, From client.PortRange | egress.PortRange](from []From) (to []To) {
	for _, ports := range from {
		to = append(to, To(ports))
	}
	return to
}

// remedy returns the narrowest target that would have let a refusal through, or "".
// The guest chooses the host's text, so that may never stand for more than one host.
func remedy(record client.EgressRecord) string {
	host := record.Host
	switch egress.Reason(record.Reason) {
	case egress.NotAllowed, egress.WrongPort, egress.Denied, egress.DirectAddress:
	case egress.Datagram, egress.NoName: // these take a rule for the address
		if _, err := netip.ParseAddr(host); err != nil {
			host = record.Address
		}
	default:
		return ""
	}
	target := host
	if record.Port != 0 {
		target = net.JoinHostPort(host, strconv.Itoa(record.Port))
	}
	rule, err := egress.ParseTarget(target, egress.Allow)
	if err == nil { // the button sends the stored spelling, in which "defaults." has become the preset
		rule, err = egress.ParseTarget(rule.Target(), egress.Allow)
	}
	if err != nil || rule.Include != "" || strings.ContainsAny(host, "*/:,") {
		return ""
	}
	return rule.Target()
}

// allows reports whether the policy has a rule that allows this very target.
func (t traffic) allows(target string) bool {
	return slices.ContainsFunc(t.rules, func(rule egress.Rule) bool { return rule.Action == egress.Allow && rule.Target() == target })
}

func (t traffic) summary() string {
	switch {
	case len(t.rules) == 0:
		return "Nothing is filtered."
	case t.source == "machine":
		return "The machine's own policy refuses all that it does not allow."
	}
	return "The organization's default policy refuses all that it does not allow."
}

// copyWarning is "" unless a change would part the machine from the default policy.
func (t traffic) copyWarning() string {
	if t.source != "organization" {
		return ""
	}
	return "The machine gets a changed copy of the organization's default policy, and no longer follows changes to the default."
}

func destination(record client.EgressRecord) string {
	if record.Port == 0 {
		return record.Protocol
	}
	return strconv.Itoa(record.Port) + "/" + record.Protocol
}

func askRule(w http.ResponseWriter, r request) error {
	policy, err := r.machine().NetworkPolicy().Get(r.Context())
	if err != nil {
		return err
	}
	return show(w, r, ruleDialog(r, len(policy.Rules) > 0, traffic{source: policy.Source}.copyWarning()))
}

// typedRules reads the field "target".
func typedRules(r request, action string) ([]client.NetworkRule, error) {
	var rules []client.NetworkRule
	for _, target := range strings.Fields(r.form().text("target")) { // a comma is between ports
		rule, err := egress.ParseTarget(strings.TrimSuffix(target, ","), action)
		if err != nil {
			return nil, fault.New(fault.Invalid, "%v", err)
		}
		rules = append(rules, client.NetworkRule{Domain: rule.Domain, CIDR: rule.CIDR, Action: rule.Action, Include: rule.Include, Ports: ranges[client.PortRange](rule.Ports)})
	}
	if len(rules) == 0 {
		return nil, fault.New(fault.Invalid, "give a host, such as example.com")
	}
	return rules, nil
}

func addRules(w http.ResponseWriter, r request) error {
	return add(w, r, r.form().text("action"), "Changed the policy.")
}

func add(w http.ResponseWriter, r request, action, notice string) error {
	rules, err := typedRules(r, action)
	if err != nil {
		return err
	}
	if _, err := r.machine().NetworkPolicy().Edit(r.Context(), client.PolicyEdit{Add: rules}); err != nil {
		return err
	}
	return done(w, notice)
}

// allowRefused never starts a policy, which would refuse every other host.
func allowRefused(w http.ResponseWriter, r request) error {
	policy, err := r.machine().NetworkPolicy().Get(r.Context())
	if err != nil {
		return err
	}
	if len(policy.Rules) == 0 {
		return done(w, "Nothing is filtered any more.")
	}
	return add(w, r, egress.Allow, "Allowed "+r.form().text("target")+".")
}

func removeRule(w http.ResponseWriter, r request) error {
	rules, err := typedRules(r, egress.Allow)
	if err != nil {
		return err
	}
	if _, err := r.machine().NetworkPolicy().Edit(r.Context(), client.PolicyEdit{Remove: rules}); err != nil {
		return err
	}
	return done(w, "Removed the rule.")
}

func resetPolicy(w http.ResponseWriter, r request) error {
	if err := r.machine().NetworkPolicy().Reset(r.Context()); err != nil {
		return err
	}
	return done(w, "Deleted the machine's own policy.")
}
