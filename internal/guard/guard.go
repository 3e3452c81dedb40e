// Package guard puts machines, and requests about them, in the terms that
// auth.Principal.Authorize decides on. Every front end goes through it, so that a
// field of a request needs the same action whichever way it comes.
package guard

import (
	"context"
	"slices"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

// Machines is what a Guard asks of *machine.Manager.
type Machines interface {
	Get(context.Context, machine.Ref) (machine.Info, error)
	Update(context.Context, machine.Ref, machine.Update) (machine.Info, error)
	Volume(context.Context, machine.Ref) (machine.Volume, error)
	Watch(func(machine.Change)) (stop func())
	DefaultImage() string
}

// Guard stands before the machines.
type Guard struct {
	Machines Machines
	// Connectors returns the ids of the connectors that a machine with this name and
	// these labels would get. It may be nil.
	Connectors func(org, name string, labels []string) []string
}

// Target is a machine as Authorize takes it.
func Target(m machine.Info) auth.Target {
	return auth.Target{Kind: auth.OnMachine, Org: m.Org, Name: m.Name, Labels: m.Labels, PrivateAccess: m.URL.PrivateAccess}
}

// Machine finds a machine and authorizes an action on it. Go on with the result's
// Ref, which never stands for a later machine of that name. A machine that is in
// sight is returned with a refusal too.
func (g Guard) Machine(ctx context.Context, p auth.Principal, action auth.Action, name string) (machine.Info, error) {
	m, err := g.Machines.Get(ctx, machine.Ref{Org: p.Org, Name: name})
	if err == nil {
		err = p.Authorize(action, Target(m))
	}
	if fault.KindOf(err) == fault.NotFound {
		return machine.Info{}, err
	}
	return m, err
}

// Follow calls end, perhaps more than once, when what Machine or Authorize has
// allowed no longer holds: the token has ended, its role is lower, or m has left its
// scope. m is zero for a request that is about no machine. end must not block.
func (g Guard) Follow(p auth.Principal, m machine.Info, end func(cause error)) (stop func()) {
	stopToken := context.AfterFunc(p.Valid(), func() { end(context.Cause(p.Valid())) })
	if m.ID == "" || len(p.Labels) == 0 { // only labels can change
		return func() { stopToken() }
	}
	look := func(now machine.Info) {
		if now.ID != m.ID {
			return
		}
		if err := p.Authorize(auth.Identify, Target(now)); err != nil {
			end(err)
		}
	}
	stopWatch := g.Machines.Watch(func(c machine.Change) { look(c.After) })
	if now, err := g.Machines.Get(p.Valid(), m.Ref()); err == nil {
		look(now)
	}
	return func() {
		stopToken()
		stopWatch()
	}
}

// Shown returns a machine as p may see it. Its environment is for those who could
// read it from inside, and its source may be outside the prefix.
func Shown(p auth.Principal, m machine.Info) machine.Info {
	if !p.May(auth.Exec) {
		m.Env = nil
	}
	if !p.Sees(m.Parent, m.Labels) {
		m.Parent = ""
	}
	return m
}

// Lists returns the options with which p lists machines.
func Lists(p auth.Principal, o machine.ListOptions) machine.ListOptions {
	if p.Scoped() {
		o.Only = p.Sees
	}
	return o
}

// sees reports whether p sees the machine that has this name now.
func (g Guard) sees(ctx context.Context, p auth.Principal, name string) bool {
	_, err := g.Machine(ctx, p, auth.Identify, name)
	return err == nil
}

func keep[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !wanted(item) })
}
