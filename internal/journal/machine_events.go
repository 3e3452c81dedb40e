package journal

import (
	"context"
	"slices"

	"github.com/roostvm/roost/internal/store"
)

// EventsOf returns the latest MaxPage events of the machine with an id, oldest first.
func (j *Journal) EventsOf(ctx context.Context, machineID string) ([]Event, error) {
	j.catchUp(ctx)
	rows, err := j.store.Read.LatestEventsOfMachine(ctx, store.LatestEventsOfMachineParams{MachineID: machineID, MaxRows: MaxPage})
	var events []Event
	for _, row := range slices.Backward(rows) {
		events = append(events, eventOf(row))
	}
	return events, err
}
