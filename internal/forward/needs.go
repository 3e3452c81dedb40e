package forward

import (
	"cmp"
	"context"
	"fmt"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
)

// NeedOfMachine adds to need what a new machine's options ask. It passes over a template or a
// volume that is missing or out of p's sight, which the chosen node then refuses.
func (rt *Router) NeedOfMachine(ctx context.Context, p auth.Principal, need Need, o machine.Options) (Need, error) {
	mg := rt.cfg.Machines
	img, err := mg.ImageOutline(ctx, machine.Ref{Org: p.Org, Name: cmp.Or(o.Image, mg.DefaultImage())})
	if err == nil {
		img, err = guard.Guard{Machines: mg}.Image(ctx, p, img)
	}
	if need.Isolation = o.Isolation; err == nil && img.Template != nil {
		need.Isolation, o.MemoryBytes = img.Template.Isolation, cmp.Or(o.MemoryBytes, img.Template.Size.MemoryBytes)
	}
	need.MemoryBytes = cmp.Or(o.MemoryBytes, machine.DefaultMemory)

	pinned := "the node that was asked for is " + need.Node
	for _, mount := range o.Volumes {
		node, err := rt.NodeOfVolume(ctx, p, mount.Volume)
		switch {
		case err != nil:
			return need, err
		case node == "":
		case need.Node == "":
			pinned = fmt.Sprintf("the volume %q is on %s", mount.Volume, node)
			need.Node, need.Because = node, fmt.Sprintf("the machine must be with its volume %q, but ", mount.Volume)
		case need.Node != node:
			return need, fault.New(fault.Conflict, "a machine and its volumes are on one node, but the volume %q is on %s, and %s; "+
				"copy its files to a volume on that node with roost cp", mount.Volume, node, pinned)
		}
	}
	return need, nil
}

// NeedOfVolume puts a new volume beside the organization's latest in the region, so that one
// machine can have both.
func (rt *Router) NeedOfVolume(ctx context.Context, org string, need Need) (Need, error) {
	volumes, err := rt.cfg.Store.Read.ListVolumes(ctx, org)
	var latest int64
	for _, v := range volumes {
		if v.CreatedAt >= latest && (need.Region == "" || rt.RegionOf(v.Node) == need.Region) {
			latest, need.Near = v.CreatedAt, v.Node
		}
	}
	return need, err
}

// NodeOfVolume is empty for a volume that is missing or out of p's sight, and on a single host.
func (rt *Router) NodeOfVolume(ctx context.Context, p auth.Principal, name string) (string, error) {
	if rt.Alone() || p.Authorize(auth.Identify, auth.Target{Kind: auth.OnVolume, Name: name}) != nil {
		return "", nil
	}
	return rt.cfg.Machines.NodeOfVolume(ctx, machine.Ref{Org: p.Org, Name: name})
}
