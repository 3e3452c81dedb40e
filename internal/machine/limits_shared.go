package machine

import (
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

func errNameTaken(name string) error {
	return fault.New(fault.Conflict, "machine %q already exists; choose another name, or run: roost destroy %[1]s", name)
}

// recordBirths inserts the machines that reserve has admitted. That knew only this node's
// machines, so in a cluster the names and the counts are decided here.
func (mg *Manager) recordBirths(ctx context.Context, q *store.Queries, born []*machine) error {
	if mg.cfg.Store.Shared() {
		first := born[0].row
		if err := mg.admitMakerAnywhere(ctx, q, first, len(born)); err != nil {
			return err
		}
		if err := mg.cfg.Meter.AdmitBirths(ctx, q, first.Org, len(born)); err != nil {
			return mg.cfg.Meter.Refused(first.Org, err)
		}
	}
	for _, m := range born {
		err := q.InsertMachine(ctx, store.InsertMachineParams(m.row))
		if store.IsDuplicate(err) {
			return errNameTaken(m.ref.Name)
		} else if err != nil {
			return err
		}
		if err := m.bearOnNetworks(ctx, q); err != nil {
			return err
		}
	}
	return nil
}

// admitMakerAnywhere holds n machines like row to their token's count and, if they are forks
// from inside, to their family's allowance.
func (mg *Manager) admitMakerAnywhere(ctx context.Context, q *store.Queries, row store.Machine, n int) error {
	counted, fromInside := false, row.Family != row.ID
	if mg.cfg.CheckCount != nil { // which must not wait for the database, so this only finds out whether it counts
		_ = mg.cfg.CheckCount(row.CreatorToken, n, func(func(string, int) bool) { counted = true })
	}
	if !counted && !fromInside {
		return nil
	}
	if err := q.Lock(ctx, meter.AdmissionLock(row.Org)); err != nil {
		return err
	}
	if fromInside {
		family, err := q.MachinesOfFamily(ctx, store.MachinesOfFamilyParams{Org: row.Org, Family: row.Family})
		if err != nil {
			return err
		}
		source := store.Machine{Name: row.Parent, Family: row.Family, SelfForks: row.SelfForks}
		if err := checkCopies(source, n, slices.Values(family)); err != nil || !counted {
			return err
		}
	}
	creators, err := q.CreatorsInOrg(ctx, row.Org)
	if err != nil {
		return err
	}
	made := map[string]int{}
	for _, c := range creators {
		made[c.CreatorToken] = int(c.Machines)
	}
	return mg.cfg.CheckCount(row.CreatorToken, n, maps.All(made))
}

// checkCopies refuses copies of source that would take its family, which is among rows, past
// the allowance.
//
// The lower of two allowances holds: the source's own, and that of the machine that
// the family descends from, so that one change reins in all of them.
func checkCopies(source store.Machine, n int, rows iter.Seq[store.Machine]) error {
	bound, copies := source, 0
	for row := range rows {
		if row.ID == source.Family && row.SelfForks < source.SelfForks {
			bound = row
		} else if row.ID != source.Family && row.Family == source.Family {
			copies++
		}
	}
	limit := int(bound.SelfForks)
	if copies+n <= limit {
		return nil
	}
	return fault.Over(fault.Count{Code: "concurrent_sprite_limit_exceeded", Limit: limit, Current: copies},
		"the limit on copies made from inside, copies of copies included, is %d; there are %d, and %d more would pass it; "+
			"the owner can destroy some, or run: roost allow %s --self-forks %d", limit, copies, n, bound.Name, copies+n)
}

// warmShare is how many of an organization's machines may stay paused on this node: the limit,
// less the other nodes' among those that paused last.
func (mg *Manager) warmShare(org string, limit int) int {
	if !mg.cfg.Store.Shared() {
		return limit
	}
	// Without an answer the node goes by its own machines.
	nodes, _ := mg.cfg.Store.Read.NodesOfLatestPaused(mg.closing, store.NodesOfLatestPausedParams{Org: org, MaxRows: int32(limit)})
	return limit - len(slices.DeleteFunc(nodes, func(node string) bool { return node == mg.node() }))
}
