package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

const (
	maxHTTPSPorts = 128
	maxHostMask   = 300
)

// networkConfig is a sandbox's ways in and out.
type networkConfig struct {
	egressConfig
	AllowPublicTraffic *bool  `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []int  `json:"httpsPorts,omitempty"`
}

// decodeNetwork refuses a key that it does not know, since a misspelt restriction would
// pass for one in force.
func decodeNetwork(text json.RawMessage, into any) error {
	if len(text) == 0 {
		return nil
	}
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	err := d.Decode(into)
	if e, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(e.Value, " ") // the rest quotes it
		return fault.New(fault.Invalid, "network: %.100q cannot hold the %s that was sent", cmp.Or(e.Field, "network"), kind)
	} else if err != nil {
		return fault.New(fault.Invalid, "network: %.100s; docs/e2b.md lists the settings that roost has", strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

// applyNetwork puts a create's allow_internet_access and network in its options.
func (a *api) applyNetwork(r request, internet *bool, network json.RawMessage, o *machine.Options) error {
	var config networkConfig
	if err := decodeNetwork(network, &config); err != nil {
		return err
	}
	settings, err := config.waysIn(r.principal)
	if err != nil {
		return err
	}
	if settings.PublicPorts {
		o.URL.Auth = machine.URLPublic
	}
	r.note("public", strconv.FormatBool(settings.PublicPorts))
	o.Egress, settings.Out, err = a.wayOut(r, config.egressConfig, internet)
	o.Sandbox.Network = settings
	return err
}

func (c networkConfig) waysIn(p auth.Principal) (machine.SandboxNetwork, error) {
	// These are what publishing a machine's port takes.
	refusal := cmp.Or(p.Authorize(auth.Expose, auth.Target{}), p.Authorize(auth.Exec, auth.Target{}))
	n := machine.SandboxNetwork{
		PublicPorts: refusal == nil && unlessFalse(c.AllowPublicTraffic), HostMask: c.MaskRequestHost, TLSPorts: c.HTTPSPorts,
	}
	switch bad := slices.IndexFunc(c.HTTPSPorts, func(port int) bool { return port < 1 || port > math.MaxUint16 || sandbox.HostServes(port) }); {
	case refusal != nil && c.AllowPublicTraffic != nil && *c.AllowPublicTraffic:
		return n, fault.New(fault.KindOf(refusal), "allowPublicTraffic: %v", refusal)
	case len(n.HostMask) > maxHostMask || !httpguts.ValidHostHeader(n.HostFor(1)) || strings.Contains(n.HostFor(1), "$"):
		return n, fault.New(fault.Invalid, "maskRequestHost must be a host such as localhost:${PORT}, with no scheme or path, not %.80q", n.HostMask)
	case len(c.HTTPSPorts) > maxHTTPSPorts:
		return n, fault.New(fault.Invalid, "httpsPorts has %d ports, and may have %d", len(c.HTTPSPorts), maxHTTPSPorts)
	case bad >= 0:
		return n, fault.New(fault.Invalid, "httpsPorts takes ports from 1 to %d but for %d and %d, which the server answers itself; not %d",
			math.MaxUint16, sandbox.EnvdPort, sandbox.InterpreterPort, c.HTTPSPorts[bad])
	}
	return n, nil
}

// networkDetail is the network's part of what getInfo returns.
type networkDetail struct {
	AllowInternetAccess *bool         `json:"allowInternetAccess,omitempty"`
	Network             networkConfig `json:"network"`
}

// networkOf gives the lists that were asked for while they are what is in force, and
// otherwise the rules of the policy that is.
func (a *api) networkOf(r request, s sandbox.Sandbox) (networkDetail, error) {
	policy, err := a.Machines.Egress(r.Context(), s.Ref())
	if err != nil {
		return networkDetail{}, err
	}
	n := s.Sandbox.Network
	out := n.Out
	if out.Digest != policy.Digest() {
		out.Lists, out.Internet = policy.Lists(), nil
	}
	return networkDetail{AllowInternetAccess: out.Internet, Network: networkConfig{
		egressConfig:       egressConfig{AllowOut: out.Allow, DenyOut: out.Deny, Rules: shownRules(out.Headers)},
		AllowPublicTraffic: new(n.PublicPorts && s.URL.Auth == machine.URLPublic), MaskRequestHost: n.HostMask, HTTPSPorts: n.TLSPorts,
	}}, nil
}
