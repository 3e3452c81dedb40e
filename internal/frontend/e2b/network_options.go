package e2b

import (
	"encoding/json"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// networkDetail is the network's part of what getInfo returns.
type networkDetail struct {
	AllowInternetAccess *bool `json:"allowInternetAccess,omitempty"`
}

// applyNetwork puts a create's allow_internet_access and network in its options.
func (a *api) applyNetwork(_ request, internet *bool, network json.RawMessage, _ *machine.Options) error {
	if !unlessFalse(internet) || len(network) > 0 {
		return fault.New(fault.Invalid, "this server takes no network settings for a sandbox")
	}
	return nil
}

func (a *api) networkOf(request, sandbox.Sandbox) (networkDetail, error) { return networkDetail{}, nil }
