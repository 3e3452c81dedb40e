package guard

import (
	"cmp"
	"context"
	"slices"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func makerOf(p auth.Principal) machine.Maker {
	return machine.Maker{Name: p.Name, TokenID: p.TokenID, UserID: p.UserID}
}

// field is a part of a request that needs an action of its own, if it is given.
type field struct {
	name   string
	given  bool
	action auth.Action
}

func authorizeFields(p auth.Principal, t auth.Target, fields ...field) error {
	for _, f := range fields {
		if !f.given {
			continue
		}
		if err := p.Authorize(f.action, t); fault.KindOf(err) == fault.Forbidden {
			return fault.New(fault.Forbidden, "%s: %v", f.name, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// above reports whether an allowance is given, and is more than it would be otherwise.
func above(allowance *int, otherwise int) bool { return allowance != nil && *allowance > otherwise }

// Create authorizes a new machine, and returns its options with its maker and the
// labels that p is limited to.
func (g Guard) Create(p auth.Principal, name string, o machine.Options) (machine.Options, error) {
	more := keep(o.Labels, func(label string) bool { return !slices.Contains(p.Labels, label) })
	o.Labels = slices.Concat(o.Labels, keep(p.Labels, func(label string) bool { return !slices.Contains(o.Labels, label) }))
	o.Maker = makerOf(p)
	if err := g.authorizeTemplate(p, cmp.Or(o.Image, g.Machines.DefaultImage())); err != nil {
		o.RefuseTemplate = fault.New(fault.Invalid, "%v", err)
	}
	err := cmp.Or(p.Authorize(auth.Create, g.newMachine(p, name, o.Labels, machine.Info{})), authorizeFields(p, auth.Target{},
		field{"labels", len(more) > 0, auth.Configure},
		field{"url_settings", o.URL.Auth == machine.URLPublic || o.URL.PrivateAccess != "", auth.Expose},
		field{"volumes", len(o.Volumes) > 0, auth.Volumes},
		field{"self_forks", above(o.SelfForks, machine.DefaultSelfForks), auth.Configure},
		field{"self_checkpoints", above(o.SelfCheckpoints, machine.DefaultSelfCheckpoints), auth.Configure},
	))
	for _, mount := range o.Volumes {
		err = cmp.Or(err, p.Authorize(auth.Volumes, auth.Target{Kind: auth.OnVolume, Name: mount.Volume}))
	}
	return o, err
}

// Fork returns the options with which p forks a machine, or a machine itself. The
// copies are authorized in the source's turn, with the labels that it then has.
func (g Guard) Fork(p auth.Principal, o machine.ForkOptions) machine.ForkOptions {
	o.Maker, o.MayExpose = makerOf(p), p.May(auth.Expose) && p.May(auth.Exec)
	o.Admit = func(source machine.Info, name string) error {
		return cmp.Or(p.Authorize(auth.Create, Target(source)), p.Authorize(auth.Create, g.newMachine(p, name, source.Labels, source)))
	}
	return o
}

// Update changes a machine's settings, if p may make each of the changes.
func (g Guard) Update(ctx context.Context, p auth.Principal, ref machine.Ref, u machine.Update) (machine.Info, error) {
	u.Admit = func(before, after machine.Info) error {
		return cmp.Or(
			p.Authorize(auth.Configure, Target(before)),
			p.Authorize(auth.Configure, g.newMachine(p, after.Name, after.Labels, before)),
			authorizeFields(p, Target(before),
				field{"url_settings", after.URL != before.URL, auth.Expose},
				field{"self_forks", after.SelfForks > before.SelfForks, auth.Create},
				field{"self_checkpoints", after.SelfCheckpoints > before.SelfCheckpoints, auth.Checkpoint},
			))
	}
	return g.Machines.Update(ctx, ref, u)
}

// newMachine describes what p would make of source, which is zero for a create.
func (g Guard) newMachine(p auth.Principal, name string, labels []string, source machine.Info) auth.Target {
	t := auth.Target{Kind: auth.OnNewMachine, Org: p.Org, Name: name, Labels: labels}
	if g.Connectors == nil {
		return t
	}
	// What any machine in the scope gets was given to the token along with that scope.
	had := g.Connectors(p.Org, p.Prefix, p.Labels)
	if source.ID != "" {
		had = slices.Concat(had, g.Connectors(p.Org, source.Name, source.Labels))
	}
	t.GainsConnector = slices.ContainsFunc(g.Connectors(p.Org, name, labels), func(id string) bool { return !slices.Contains(had, id) })
	return t
}
