package e2b

import (
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// applyMounts puts a create's volumeMounts in its options.
func (a *api) applyMounts(_ request, mounts []volumeMount, _ *machine.Options) error {
	if len(mounts) > 0 {
		return fault.New(fault.Invalid, "this server mounts no volumes in a sandbox")
	}
	return nil
}

func (a *api) mountsOf(sandbox.Sandbox) []volumeMount { return []volumeMount{} }
