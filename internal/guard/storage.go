package guard

import (
	"context"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func seesVolume(p auth.Principal, name string) bool {
	return p.Authorize(auth.Identify, auth.Target{Kind: auth.OnVolume, Name: name}) == nil
}

// Volumes returns the volumes that p sees, each as Volume returns it.
func (g Guard) Volumes(ctx context.Context, p auth.Principal, all []machine.Volume) []machine.Volume {
	seen := keep(all, func(v machine.Volume) bool { return seesVolume(p, v.Name) })
	for i, v := range seen {
		seen[i] = g.Volume(ctx, p, v)
	}
	return seen
}

// Volume returns a volume without the machines and the source that p does not see.
func (g Guard) Volume(ctx context.Context, p auth.Principal, v machine.Volume) machine.Volume {
	if p.Scoped() {
		v.Users = keep(v.Users, func(u machine.VolumeUser) bool { return g.sees(ctx, p, u.Machine) })
	}
	if !seesVolume(p, v.ClonedFrom) {
		v.ClonedFrom = ""
	}
	return v
}

// Discreet replaces a conflict over one of these volumes, which names a machine
// that holds it, if p does not see all that do.
func (g Guard) Discreet(ctx context.Context, p auth.Principal, err error, volumes ...string) error {
	if fault.KindOf(err) != fault.Conflict || !p.Scoped() {
		return err
	}
	for _, name := range volumes {
		v, missing := g.Machines.Volume(ctx, machine.Ref{Org: p.Org, Name: name})
		if missing == nil && len(g.Volume(ctx, p, v).Users) < len(v.Users) {
			return fault.New(fault.Conflict, "volume %q is in use by a machine outside this token's limits; ask an admin to detach it", name)
		}
	}
	return err
}

// authorizeTemplate decides for an image of this name, if it is a template. The
// server's default image is everybody's.
func (g Guard) authorizeTemplate(p auth.Principal, name string) error {
	if name == g.Machines.DefaultImage() {
		return nil
	}
	return p.Authorize(auth.Identify, auth.Target{Kind: auth.OnTemplate, Name: name})
}

// Image returns an image as p may see it, or the fault of one that does not exist.
func (g Guard) Image(ctx context.Context, p auth.Principal, img machine.Image) (machine.Image, error) {
	if err := g.authorizeTemplate(p, img.Name); err != nil && img.Template != nil {
		return machine.Image{}, err
	}
	if p.Scoped() {
		img.Machines = keep(img.Machines, func(name string) bool { return g.sees(ctx, p, name) })
		if img.Template != nil {
			img.Source = "a machine"
		}
	}
	if !p.May(auth.Exec) {
		img.Config.Env = nil
	}
	return img, nil
}

// Images returns the images that p sees, each as Image returns it.
func (g Guard) Images(ctx context.Context, p auth.Principal, all []machine.Image) (seen []machine.Image) {
	for _, img := range all {
		if img, err := g.Image(ctx, p, img); err == nil {
			seen = append(seen, img)
		}
	}
	return seen
}

// Space returns what p may know of the space in use. The figures of the host tell of
// every organization, so they are the operator's; for others, DataBytes is the sum of
// what they see.
func (g Guard) Space(ctx context.Context, p auth.Principal, u machine.Usage) machine.Usage {
	if p.May(auth.Operate) {
		return u
	}
	seen := machine.Usage{
		Machines: keep(u.Machines, func(m machine.Footprint) bool { return g.sees(ctx, p, m.Name) }),
		Volumes:  keep(u.Volumes, func(v machine.VolumeUsage) bool { return seesVolume(p, v.Name) }),
		Images: keep(u.Images, func(i machine.ImageUsage) bool {
			return i.TemplateBytes == 0 && !i.Replaced || g.authorizeTemplate(p, i.Name) == nil
		}),
	}
	for _, m := range seen.Machines {
		seen.DataBytes += m.Bytes
	}
	for _, v := range seen.Volumes {
		seen.DataBytes += v.Bytes
	}
	for _, i := range seen.Images {
		seen.DataBytes += i.TemplateBytes
	}
	return seen
}
