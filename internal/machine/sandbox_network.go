package machine

import (
	"github.com/roostvm/roost/internal/connector"
	"github.com/roostvm/roost/internal/network/egress"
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

// SandboxRules are a sandbox's way out, as it was asked for.
type SandboxRules struct {
	egress.Lists
	Internet *bool `json:"internet,omitzero"`
	// Digest is that of the policy that those were compiled to. While another is in
	// force, they are out of date.
	Digest  string             `json:"digest,omitzero"`
	Headers *connector.Headers `json:"headers,omitzero"`
	// By is the id of the token that asked.
	By string `json:"by,omitzero"`
}
