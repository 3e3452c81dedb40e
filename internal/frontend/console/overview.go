package console

import (
	"slices"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
)

const overviewEvents = 6

func overview(r request, m client.MachineInfo) (templ.Component, error) {
	var events []client.OrgEvent
	for e, err := range r.api.Events(r.Context(), client.EventOptions{Machine: m.Name, Tail: overviewEvents}) {
		if err != nil {
			return nil, err
		}
		if e.MachineID == m.ID { // and not an earlier machine of that name
			events = append(events, e)
		}
	}
	slices.Reverse(events)
	return overviewTab(r, m, events), nil
}
