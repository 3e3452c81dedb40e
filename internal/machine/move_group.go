package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Group is what must be on one node: a machine, its volumes, their other readers, and so on.
// It may also be one volume that no machine holds.
type Group struct {
	Org, Node string
	// Both are in order of name, and as they were recorded at one moment.
	machines []store.Machine
	volumes  []store.Volume
}

// Fate is what became of a member of a group, or of an image. Its Node is where it is now,
// and empty if it was deleted.
type Fate struct {
	Owner
	// State is a machine's, if it is known.
	State State
	// Note says what was lost on the way, if anything.
	Note string
}

// Members lists the machines and then the volumes.
func (g Group) Members() (all []Owner) {
	for _, row := range g.machines {
		all = append(all, Owner{Kind: OwnerMachine, Org: g.Org, Name: row.Name, Node: g.Node})
	}
	for _, row := range g.volumes {
		all = append(all, Owner{Kind: OwnerVolume, Org: g.Org, Name: row.Name, Node: g.Node})
	}
	return all
}

// Isolations lists the boundaries of the machines.
func (g Group) Isolations() (all []string) {
	for _, row := range g.machines {
		all = append(all, row.Isolation)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// NeedsVM reports whether it has a volume that only a VM may open.
func (g Group) NeedsVM() bool {
	return slices.ContainsFunc(g.volumes, func(v store.Volume) bool { return v.VMWritten })
}

// MemoryBytes is the size of those machines that have a runtime.
func (g Group) MemoryBytes() (total int64) {
	for _, row := range g.machines {
		if State(row.State).live() {
			total += row.MemoryBytes
		}
	}
	return total
}

// CheckAlone refuses a group in which the named machine has company.
func (g Group) CheckAlone(name string) error {
	var others []string
	for _, row := range g.machines {
		if row.Name != name {
			others = append(others, strconv.Quote(row.Name))
		}
	}
	if len(others) == 0 {
		return nil
	}
	return fault.New(fault.Conflict, "%q shares read-only volumes with %.300s, and a volume's readers are on its node; "+
		"move them all with --together, or first run: roost volume detach %[1]s VOLUME --restart", name, strings.Join(others, ", "))
}

func (g Group) hasVolume(id string) bool {
	return slices.ContainsFunc(g.volumes, func(v store.Volume) bool { return v.ID == id })
}

func (g Group) hasMachine(name string) bool {
	return slices.ContainsFunc(g.machines, func(row store.Machine) bool { return row.Name == name })
}

// GroupsOn divides what a node has.
func (mg *Manager) GroupsOn(ctx context.Context, node string) (groups []Group, err error) {
	err = mg.cfg.Store.View(ctx, func(q *store.Queries) error {
		groups, err = groupsOn(ctx, q, node)
		return err
	})
	return groups, err
}

// GroupOf finds the group of one of this node's machines.
func (mg *Manager) GroupOf(ctx context.Context, ref Ref) (g Group, _ error) {
	info, err := mg.Get(ctx, ref)
	if err != nil {
		return g, err
	}
	err = mg.cfg.Store.View(ctx, func(q *store.Queries) error {
		g, err = groupOf(ctx, q, info.ID)
		return err
	})
	if errors.Is(err, store.ErrNotFound) || err == nil && g.Node != mg.node() {
		return g, notFound(ref)
	}
	return g, err
}

func groupOf(ctx context.Context, q *store.Queries, machineID string) (Group, error) {
	row, err := q.GetMachineOfAnyIntent(ctx, machineID)
	if err != nil || len(attachmentsOf(row)) == 0 {
		return Group{Org: row.Org, Node: row.Node, machines: []store.Machine{row}}, err
	}
	return groupWhere(ctx, q, row.Node, func(g Group) bool { return g.Org == row.Org && g.hasMachine(row.Name) })
}

func groupWhere(ctx context.Context, q *store.Queries, node string, wanted func(Group) bool) (Group, error) {
	groups, err := groupsOn(ctx, q, node)
	if i := slices.IndexFunc(groups, wanted); i >= 0 {
		return groups[i], nil
	}
	return Group{}, cmp.Or(err, store.ErrNotFound)
}

func groupsOn(ctx context.Context, q *store.Queries, node string) ([]Group, error) {
	machines, machinesErr := q.MachinesOnNode(ctx, node)
	volumes, err := q.WholeVolumesOnNode(ctx, node)
	if err := errors.Join(machinesErr, err); err != nil {
		return nil, err
	}
	return divide(machines, volumes), nil
}

// divide returns the groups with machines first.
func divide(machines []store.Machine, volumes []store.Volume) (groups []Group) {
	byName := func(a, b store.Machine) int { return cmp.Or(cmp.Compare(a.Org, b.Org), cmp.Compare(a.Name, b.Name)) }
	slices.SortFunc(machines, byName)
	users, loose, placed := map[string][]store.Machine{}, map[string]store.Volume{}, map[string]bool{}
	for _, v := range volumes {
		loose[v.ID] = v
	}
	for _, row := range machines {
		for _, a := range attachmentsOf(row) {
			users[a.ID] = append(users[a.ID], row)
		}
	}
	var join func(*Group, store.Machine)
	join = func(g *Group, row store.Machine) {
		if placed[row.ID] {
			return
		}
		placed[row.ID], g.machines = true, append(g.machines, row)
		for _, a := range attachmentsOf(row) {
			if v, ok := loose[a.ID]; ok {
				delete(loose, a.ID)
				g.volumes = append(g.volumes, v)
				for _, other := range users[a.ID] {
					join(g, other)
				}
			}
		}
	}
	for _, row := range machines {
		g := Group{Org: row.Org, Node: row.Node}
		if join(&g, row); len(g.machines) > 0 {
			slices.SortFunc(g.machines, byName)
			slices.SortFunc(g.volumes, func(a, b store.Volume) int { return cmp.Compare(a.Name, b.Name) })
			groups = append(groups, g)
		}
	}
	for _, v := range volumes {
		if _, ok := loose[v.ID]; ok {
			groups = append(groups, Group{Org: v.Org, Node: v.Node, volumes: []store.Volume{v}})
		}
	}
	return groups
}

// checkTaker ends a transaction that has given something to a node. That has locked the
// node's fence, so the node is not removed, failed over or restarted before the commit. Unless
// from is empty, both must be in one region.
func checkTaker(ctx context.Context, q *store.Queries, from, to string) error {
	taker, takerErr := q.GetNode(ctx, to)
	now, clockErr := q.Clock(ctx)
	giver, err := q.GetNode(ctx, cmp.Or(from, to))
	switch err := errors.Join(takerErr, clockErr, err); {
	case err != nil:
		return err
	case taker.PublicKey == "" || taker.LeaseUntil <= now || taker.Draining || taker.Role == "api" || taker.Region != giver.Region:
		return fault.New(fault.Unavailable, "the node %s has ceased to take machines, so nothing went there; try again, and see: roost node list", to)
	}
	return nil
}
