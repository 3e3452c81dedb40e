package machine

import (
	"testing"

	"github.com/roostvm/roost/internal/store"
)

func TestOnlyAMachineThatHasRestedIsOffloaded(t *testing.T) {
	at := func(state State, snapshot string) store.Machine {
		return store.Machine{State: string(state), Disk: "disk", Snapshot: snapshot, LastRunningAt: 1}
	}
	stopped, paused, asleep := at(Stopped, ""), at(Paused, ""), at(Hibernated, "memory")
	saved := stopped
	nextCheckpoint(&saved, capture{}, "", false)
	for name, c := range map[string]struct {
		was, now store.Machine
		want     bool
	}{
		"stopped":                {stopped, stopped, true},
		"hibernated":             {asleep, asleep, true},
		"paused":                 {paused, paused, false},
		"shut down from a pause": {paused, moved(paused, Stopped), false},
		"run and stopped":        {stopped, moved(moved(stopped, Running), Stopped), false},
		"memory given up":        {asleep, moved(asleep, Stopped), false},
		"checkpointed":           {stopped, saved, false},
	} {
		if got := restedBetween(c.was, c.now); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
