package e2b

import (
	"encoding/json"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

// applyMounts puts a create's volumeMounts in its options, where they are authorized and checked.
func (a *api) applyMounts(r request, mounts []volumeMount, o *machine.Options) error {
	if len(mounts) == 0 {
		return nil
	}
	o.Volumes = jsonapi.Convert(mounts, func(m volumeMount) machine.Mount { return machine.Mount{Volume: m.Name, Path: m.Path} })
	text, err := json.Marshal(o.Volumes)
	r.note("volumes", string(text))
	return err
}

// mountsOf lists what a sandbox has mounted. A fork has clones, under names of their own.
func (a *api) mountsOf(s sandbox.Sandbox) []volumeMount {
	mounts := []volumeMount{}
	for _, v := range s.Volumes {
		if v.Pending != machine.PendingAttach {
			mounts = append(mounts, volumeMount{Name: v.Volume, Path: v.Path})
		}
	}
	return mounts
}
