package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/network/egress"
)

// maxListed is for allowOut and denyOut together, which are kept in the machine's record.
const maxListed = 2000

func (a *api) networkRoutes() []route {
	return []route{
		{pattern: "PUT " + oneSandbox + "/network", action: auth.Identify, operation: "egress.set", handle: a.updateNetwork}, // which authorizes it
	}
}

// egressConfig is a sandbox's way out.
type egressConfig struct {
	AllowOut    []string                 `json:"allowOut,omitempty"`
	DenyOut     []string                 `json:"denyOut,omitempty"`
	Rules       map[string][]networkRule `json:"rules,omitempty"`
	EgressProxy *json.RawMessage         `json:"egressProxy,omitempty"`
	// AllowDefaultDNS opens or closes E2B's name server. Here a name resolves if it is allowed.
	AllowDefaultDNS *bool `json:"allowDefaultDns,omitempty"`
}

type networkRule struct {
	Transform transform `json:"transform"`
}

type transform struct {
	Headers map[string]string `json:"headers"`
}

func shownRules(h *connector.Headers) map[string][]networkRule {
	if h == nil {
		return nil
	}
	rules := map[string][]networkRule{}
	for host, sets := range h.Shown {
		rules[host] = jsonapi.Convert(sets, func(set map[string]string) networkRule { return networkRule{transform{set}} })
	}
	return rules
}

// wayOut authorizes and compiles a way out. The policy is nil if the sandbox is to follow
// its organization's.
func (a *api) wayOut(r request, c egressConfig, internet *bool) (*egress.Policy, machine.SandboxRules, error) {
	out := machine.SandboxRules{Lists: egress.Lists{Allow: c.AllowOut, Deny: c.DenyOut}, Internet: internet, By: r.principal.TokenID}
	switch {
	case c.EgressProxy != nil:
		return nil, out, fault.New(fault.Invalid, "roost does not tunnel a sandbox's traffic through a proxy; "+
			"leave out egressProxy, or allow only the proxy's address and set ALL_PROXY in envs")
	case len(c.AllowOut)+len(c.DenyOut) > maxListed:
		return nil, out, fault.New(fault.Invalid, "allowOut and denyOut may have %d entries together; use wildcards and ranges", maxListed)
	}
	lists := out.Lists
	if !unlessFalse(internet) {
		lists.Deny = slices.Concat(lists.Deny, []string{egress.Everywhere})
	}
	policy, err := lists.Compile(r.principal.May(auth.Policy))
	if err != nil {
		return nil, out, err
	}
	out.Digest = cmp.Or(policy, egress.Open).Digest()
	if policy != nil && policy.Filters() {
		r.note("egress", strings.Join(policy.Beyond(egress.Open), ", "))
	}
	out.Headers, err = a.sealRules(r, c.Rules)
	return policy, out, err
}

func (a *api) sealRules(r request, rules map[string][]networkRule) (*connector.Headers, error) {
	headers := connector.HeaderRules{}
	for host, list := range rules {
		headers[host] = jsonapi.Convert(list, func(rule networkRule) map[string]string { return rule.Transform.Headers })
	}
	if headers.NamesSecret() {
		if err := r.principal.Authorize(secretsAction, auth.Target{}); err != nil {
			return nil, fault.New(fault.KindOf(err), "a rule can send a secret to any host, so for one that names a secret: %v", err)
		}
	}
	sealed, err := a.Connectors.SealHeaders(r.principal.Org, headers)
	if err == nil && sealed != nil {
		r.note("headers_for", strings.Join(slices.Sorted(maps.Keys(sealed.Shown)), ", "))
	}
	return sealed, err
}

func (a *api) updateNetwork(w http.ResponseWriter, r request) error {
	p, target := r.principal, guard.Target(r.sandbox.Info)
	// Whoever runs commands in a sandbox could narrow its network from inside.
	lacksPolicy := p.Authorize(auth.Policy, target)
	if lacksPolicy != nil && p.Authorize(auth.Exec, target) != nil {
		return lacksPolicy
	}
	var text json.RawMessage
	var body struct {
		egressConfig
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	if err := jsonapi.Read(r.Request, &text); err != nil {
		return err
	} else if !bytes.HasPrefix(text, []byte("{")) { // a body that has gone missing must open nothing
		return fault.New(fault.Invalid, "the body must be a JSON object; to clear all of the rules, send {}")
	}
	if err := decodeNetwork(text, &body); err != nil {
		return err
	}
	policy, out, err := a.wayOut(r, body.egressConfig, body.AllowInternetAccess)
	if err != nil {
		return err
	}
	return noContent(w, a.Machines.ChangeSandboxRules(r.Context(), r.sandbox.Ref(),
		func(inForce machine.EgressPolicy, before machine.SandboxRules) (*egress.Policy, machine.SandboxRules, error) {
			if lacksPolicy != nil && before.By != p.TokenID && (inForce.Source == machine.EgressOfMachine || before.Headers != nil) {
				return nil, out, fault.New(fault.KindOf(lacksPolicy), "to replace rules that another key has set: %v", lacksPolicy)
			}
			return policy, out, nil
		}))
}
