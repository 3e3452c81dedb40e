package mcp

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/jsonapi"
)

func (h *Handler) addPolicyTools() {
	add(h, about{"policy_network_get", "Get the network policy", reads,
		"Get the rules for what a sprite may reach. Without rules, it reaches the whole public internet."}, call.getPolicy)
	add(h, about{"policy_network_update", "Replace the network policy", destroys | repeatable,
		"Replace all rules for what a sprite may reach, so call policy_network_get first. " +
			"With any rule, whatever no rule allows is refused. An empty list filters nothing."}, call.setPolicy)
}

type rule struct {
	Domain  string   `json:"domain,omitempty" jsonschema:"Such as example.com, *.example.com or *"`
	CIDR    string   `json:"cidr,omitempty" jsonschema:"Addresses, in place of domain"`
	Ports   []string `json:"ports,omitempty" jsonschema:"Such as 443 or 8000-8100. Default: all"`
	Action  string   `json:"action,omitempty" jsonschema:"allow or deny"`
	Include string   `json:"include,omitempty" jsonschema:"Alone in its rule: defaults, which allows the usual package registries and code hosts"`
}

func toRule(r client.NetworkRule) rule {
	return rule{r.Domain, r.CIDR, jsonapi.Convert(r.Ports, client.PortRange.String), r.Action, r.Include}
}

func (r rule) parse() (client.NetworkRule, error) {
	parsed := client.NetworkRule{Domain: r.Domain, CIDR: r.CIDR, Action: r.Action, Include: r.Include}
	for _, text := range r.Ports {
		from, to, isRange := strings.Cut(text, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(from, 10, 16)
		last, lastErr := strconv.ParseUint(to, 10, 16)
		if firstErr != nil || lastErr != nil || last < first {
			return parsed, fmt.Errorf("a port must be like 443 or 8000-8100, not %.40q", text)
		}
		parsed.Ports = append(parsed.Ports, client.PortRange{First: uint16(first), Last: uint16(last)})
	}
	return parsed, nil
}

func (r rule) text() string {
	if r.Include != "" {
		return "include " + r.Include
	}
	text := r.Action + " " + r.Domain + r.CIDR
	if len(r.Ports) > 0 {
		text += " on ports " + strings.Join(r.Ports, ", ")
	}
	return text
}

type policy struct {
	Rules         []rule `json:"rules"`
	AllowECH      bool   `json:"allow_ech,omitempty" jsonschema:"Admit TLS with Encrypted Client Hello, as browsers send"`
	WithinDefault bool   `json:"within_default,omitempty" jsonschema:"Also refuse what the organization's default policy does"`
}

func (p policy) text() string {
	if len(p.Rules) == 0 {
		return "No rules: the sprite reaches the whole public internet."
	}
	text := lines(p.Rules, "") + "\nAll else is refused."
	if p.AllowECH {
		text += " allow_ech is set."
	}
	if p.WithinDefault {
		text += " So is all that the organization's default policy refuses."
	}
	return text
}

func (c call) getPolicy(ctx context.Context, in onSprite) (policy, error) {
	p, err := c.machine(in).NetworkPolicy().Get(ctx)
	return policy{jsonapi.Convert(p.Rules, toRule), p.AllowECH, p.WithinDefault}, err
}

type policyArguments struct {
	onSprite
	policy
}

func (c call) setPolicy(ctx context.Context, in policyArguments) (_ policy, err error) {
	wanted := client.NetworkPolicy{Rules: make([]client.NetworkRule, len(in.Rules)), AllowECH: in.AllowECH, WithinDefault: in.WithinDefault}
	for i, r := range in.Rules {
		if wanted.Rules[i], err = r.parse(); err != nil {
			return policy{}, err
		}
	}
	return policy{jsonapi.Convert(wanted.Rules, toRule), in.AllowECH, in.WithinDefault}, c.machine(in.onSprite).NetworkPolicy().Set(ctx, wanted)
}
