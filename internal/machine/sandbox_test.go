package machine

import (
	"log/slog"
	"testing"

	"github.com/roostvm/roost/internal/store"
)

// A paused sandbox runs on if its runtime could be neither saved nor frozen.
func TestAHeldMachineAdmitsNobodyThoughItRuns(t *testing.T) {
	mg := &Manager{cfg: Config{Log: slog.New(slog.DiscardHandler)}}
	for _, held := range []bool{false, true} {
		m := mg.newMachine(store.Machine{State: string(Running), Held: held})
		m.run = &run{ready: true}
		m.turn <- struct{}{}
		if m.endTurn(); m.admitting == held {
			t.Errorf("held is %t, and so is admitting", held)
		}
	}
}
