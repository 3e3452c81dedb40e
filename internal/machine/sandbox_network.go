package machine

import (
	"context"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/network/egress"
	"github.com/roostvm/roost/internal/store"
)

// SandboxNetwork is what a sandbox's ways in and out have beyond a machine's URL
// settings and egress policy. It is stored as JSON.
type SandboxNetwork struct {
	// PublicPorts opens every port's URL while the main one is public.
	PublicPorts bool `json:"public_ports,omitzero"`
	// HostMask replaces the Host of requests. ${PORT} in it stands for their port.
	HostMask string `json:"host_mask,omitzero"`
	// TLSPorts are those on which the guest speaks HTTPS.
	TLSPorts []int        `json:"tls_ports,omitzero"`
	Out      SandboxRules `json:"out,omitzero"`
}

// HostFor fills in HostMask.
func (n SandboxNetwork) HostFor(port int) string {
	return strings.ReplaceAll(n.HostMask, "${PORT}", strconv.Itoa(port))
}

// SandboxRules are a sandbox's way out, as it was asked for.
type SandboxRules struct {
	egress.Lists
	Internet *bool `json:"internet,omitzero"`
	// Digest is that of the policy that those were compiled to. While another is in
	// force, they are out of date.
	Digest  string             `json:"digest,omitzero"`
	Headers *connector.Headers `json:"headers,omitzero"`
	// By is the id of the token that asked, until the policy is changed in another way.
	By string `json:"by,omitzero"`
}

// RulesChange is an EgressChange that also replaces a sandbox's rules.
type RulesChange func(inForce EgressPolicy, before SandboxRules) (*egress.Policy, SandboxRules, error)

// ChangeSandboxRules is ChangeEgress for a sandbox's rules and its policy together.
func (mg *Manager) ChangeSandboxRules(ctx context.Context, ref Ref, change RulesChange) error {
	_, err := mg.changeEgress(ctx, ref, change)
	if mg.cfg.Connectors != nil {
		mg.cfg.Connectors.Review(ref.Org)
	}
	return err
}

func rulesOf(row store.Machine) SandboxRules {
	if s := sandboxOf(row); s != nil {
		return s.Network.Out
	}
	return SandboxRules{}
}

// withRules leaves any other machine's record as it is.
func withRules(row store.Machine, rules SandboxRules) store.Machine {
	s := sandboxOf(row)
	if s == nil {
		return row
	}
	s.Network.Out = rules
	return withSandbox(row, *s)
}

// knownHeaders are those in one text of a sandbox's record.
type knownHeaders struct {
	record  string
	headers *connector.Headers
}

// headersOf spares each of the guest's connections the decoding of its record.
func (m *machine) headersOf(row store.Machine) *connector.Headers {
	known := m.egress.headers.Load()
	if known == nil || known.record != row.Sandbox {
		known = &knownHeaders{row.Sandbox, rulesOf(row).Headers}
		m.egress.headers.Store(known)
	}
	return known.headers
}
