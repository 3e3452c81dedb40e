package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// NetworkPolicy says what a machine may reach. Without rules it filters nothing, and
// with any it refuses whatever they do not allow.
type NetworkPolicy struct {
	Rules []NetworkRule `json:"rules"`
	// AllowECH admits TLS that offers Encrypted Client Hello, as browsers' does, even to
	// a host that could read another name in it.
	AllowECH bool `json:"allow_ech,omitempty"`
	// WithinDefault holds the machine to its organization's default policy as well.
	WithinDefault bool `json:"within_default,omitempty"`
}

// NetworkRule has one of Domain, CIDR and Include.
type NetworkRule struct {
	// Domain is as in "example.com", "*.example.com" or "*".
	Domain string `json:"domain,omitempty"`
	CIDR   string `json:"cidr,omitempty"`
	// Ports limits the rule. Without them it is for every port.
	Ports []PortRange `json:"ports,omitempty"`
	// Action is "allow" or "deny".
	Action string `json:"action,omitempty"`
	// Include is "defaults", or "builtin" for those without the image's package hosts.
	Include string `json:"include,omitempty"`
}

// PortRange holds the ports from First to Last, or First alone if Last is 0.
type PortRange struct{ First, Last uint16 }

func (r PortRange) String() string {
	if r.Last == 0 || r.Last == r.First {
		return strconv.Itoa(int(r.First))
	}
	return fmt.Sprintf("%d-%d", r.First, r.Last)
}

// MarshalJSON writes 443 or "8000-8100".
func (r PortRange) MarshalJSON() ([]byte, error) {
	if text := r.String(); strings.Contains(text, "-") {
		return json.Marshal(text)
	}
	return json.Marshal(r.First)
}

// UnmarshalJSON reads either form.
func (r *PortRange) UnmarshalJSON(data []byte) error {
	first, last, isRange := strings.Cut(strings.Trim(string(data), `"`), "-")
	if !isRange {
		last = first
	}
	_, err := fmt.Sscan(first+" "+last, &r.First, &r.Last)
	return err
}

// PolicyInForce is a policy and where it comes from.
type PolicyInForce struct {
	NetworkPolicy
	// Source is "machine", "organization" or "none".
	Source   string        `json:"source"`
	Included IncludedRules `json:"included,omitzero"`
}

// IncludedRules are what a policy's presets stand for.
type IncludedRules struct {
	// Image has the hosts that the machine's image gives its package managers.
	Image   []NetworkRule `json:"image,omitempty"`
	BuiltIn []NetworkRule `json:"builtin,omitempty"`
}

// PolicyEdit changes some rules of a policy and leaves the others.
type PolicyEdit struct {
	// Add replaces any rule for the same target and ports.
	Add []NetworkRule `json:"add,omitempty"`
	// Remove takes out the rules for these targets and ports, whatever their action.
	Remove []NetworkRule `json:"remove,omitempty"`
	// AllowECH, if set, replaces the policy's.
	AllowECH *bool `json:"allow_ech,omitempty"`
}

// PolicyHolder is a machine, or an organization, as the holder of a network policy.
// None of its methods wakes a machine.
type PolicyHolder struct {
	client *Client
	path   string
}

// NetworkPolicy returns the machine's policy, for reading and changing.
func (m *Machine) NetworkPolicy() PolicyHolder {
	return PolicyHolder{m.client, m.path("/policy/network")}
}

// DefaultNetworkPolicy returns the policy of the organization's machines that have
// none of their own.
func (c *Client) DefaultNetworkPolicy() PolicyHolder { return PolicyHolder{c, "/v1/policy/network"} }

// Get returns the policy in force.
func (h PolicyHolder) Get(ctx context.Context) (PolicyInForce, error) {
	return fetch[PolicyInForce](ctx, h.client, request{method: http.MethodGet, path: h.path, query: url.Values{"explain": {"true"}}})
}

// Set replaces the policy, and cuts the connections that the new one forbids.
func (h PolicyHolder) Set(ctx context.Context, policy NetworkPolicy) error {
	return h.client.call(ctx, request{method: http.MethodPost, path: h.path, json: policy})
}

// Edit changes the policy in force in one step, so that no other change is lost. A
// machine that followed its organization gets a policy of its own.
func (h PolicyHolder) Edit(ctx context.Context, edit PolicyEdit) (PolicyInForce, error) {
	return fetch[PolicyInForce](ctx, h.client, request{method: http.MethodPatch, path: h.path, json: edit})
}

// Reset deletes the policy. A machine then follows its organization's.
func (h PolicyHolder) Reset(ctx context.Context) error {
	return h.client.call(ctx, request{method: http.MethodDelete, path: h.path})
}

// EgressRecord counts a machine's connections or queries with one destination and outcome.
type EgressRecord struct {
	// Host is a name, or an address that came from none.
	Host string `json:"host"`
	Port int    `json:"port,omitempty"`
	// Protocol is "tcp", "udp" or "dns".
	Protocol string `json:"protocol"`
	// Outcome is "reached" or "refused". A refusal has a Reason, and that in words.
	Outcome string `json:"outcome"`
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Address is the latest one that was dialled.
	Address  string    `json:"address,omitempty"`
	Count    int64     `json:"count"`
	Sent     int64     `json:"sent"`
	Received int64     `json:"received"`
	First    time.Time `json:"first"`
	Last     time.Time `json:"last"`
}

// EgressReport has a machine's records, the latest first.
type EgressReport struct {
	Records []EgressRecord `json:"records"`
	// Dropped counts the records that have made room for later ones.
	Dropped int64 `json:"dropped"`
}

// Egress returns what the machine has reached and been refused, without waking it.
func (m *Machine) Egress(ctx context.Context) (EgressReport, error) {
	return fetch[EgressReport](ctx, m.client, request{method: http.MethodGet, path: m.path("/egress")})
}
