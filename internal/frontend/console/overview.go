package console

import (
	"slices"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
)

const overviewEvents = 8

func overview(r request, m client.MachineInfo) (templ.Component, error) {
	events, err := r.machine().Events(r.Context())
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(events, func(a, b client.Event) int { return a.Time.Compare(b.Time) })
	slices.Reverse(events)
	return overviewTab(r, m, events[:min(len(events), overviewEvents)]), nil
}
