package machine

import (
	"cmp"
	"context"

	"github.com/roostvm/roost/internal/store"
)

// Update changes a machine's settings. A zero field stays as it is.
type Update struct {
	// Labels replace the machine's, unless they are nil.
	Labels []string
	URL    URLSettings
	Allowance
	// Admit, if set, is asked about the change, in the machine's turn.
	Admit func(before, after Info) error
}

// Allowance is what a machine may do to itself.
type Allowance struct {
	// SelfForks bounds the copies that it and those copies make, and
	// SelfCheckpoints the checkpoints that each keeps of itself.
	SelfForks, SelfCheckpoints *int
}

func (a Allowance) applyTo(row *store.Machine) error {
	if a.SelfForks != nil {
		row.SelfForks = int64(*a.SelfForks)
	}
	if a.SelfCheckpoints != nil {
		row.SelfCheckpoints = int64(*a.SelfCheckpoints)
	}
	return cmp.Or(
		checkRange("self_forks", row.SelfForks, 0, maxAllowance, showCount),
		checkRange("self_checkpoints", row.SelfCheckpoints, 0, maxAllowance, showCount),
	)
}

// Update makes all of the changes or none, without waking the machine.
func (mg *Manager) Update(ctx context.Context, ref Ref, u Update) (Info, error) {
	if err := cmp.Or(checkLabels(u.Labels), u.URL.check()); err != nil {
		return Info{}, err
	}
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		row := m.row
		if u.Labels != nil {
			row.Labels = encode(u.Labels)
		}
		u.URL.applyTo(&row)
		err := u.applyTo(&row)
		if err == nil && u.Admit != nil {
			err = u.Admit(infoOf(m.row), infoOf(row))
		}
		if err != nil || row == m.row {
			return err
		}
		return m.commit(ctx, row)
	})
}
