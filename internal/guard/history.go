package guard

import (
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/machine"
)

// History returns a machine's history without the forks and the source that p does not see.
func History(p auth.Principal, h machine.History) machine.History {
	h.Forks = keep(h.Forks, func(f machine.Fork) bool { return p.Sees(f.Name, f.Labels) })
	if o := h.Origin; o != nil {
		labels := o.Source.Labels
		if o.Destroyed {
			labels = h.Machine.Labels // as in Shown
		}
		if !p.Sees(o.Source.Name, labels) {
			h.Origin = nil
		}
	}
	return h
}
