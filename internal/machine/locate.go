package machine

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Locate is Get for a machine of any node. It asks the database only for another node's.
func (mg *Manager) Locate(ctx context.Context, ref Ref) (Info, error) {
	info, err := mg.Get(ctx, ref)
	if err == nil || !mg.cfg.Store.Shared() || checkName(ref.Name) != nil {
		return info, err
	}
	row, err := mg.cfg.Store.Read.LocateMachine(ctx, store.LocateMachineParams{Org: ref.Org, Name: ref.Name})
	if errors.Is(err, store.ErrNotFound) || err == nil && ref.ID != "" && ref.ID != row.ID {
		return Info{}, notFound(ref)
	} else if err != nil {
		return Info{}, err
	}
	return mg.found(ctx, row)
}

// Reach calls f with what Locate finds. If f does not find the machine, because that has
// just gone to another node, it is called once more.
func (mg *Manager) Reach(ctx context.Context, ref Ref, f func(Info) error) error {
	before, err := mg.Locate(ctx, ref)
	if err != nil {
		return err
	}
	if err = f(before); fault.KindOf(err) == fault.NotFound {
		if now, missing := mg.Locate(ctx, before.Ref()); missing == nil && now.Node != before.Node {
			return f(now)
		}
	}
	return err
}
