package machine

import "testing"

func TestStateTable(t *testing.T) {
	refused := map[[2]State]bool{
		{Running, Hibernated}: true, // memory is saved only while it is frozen
		{Hibernated, Paused}:  true,
		{Stopped, Paused}:     true, // there is no memory to keep
		{Stopped, Hibernated}: true,
	}
	hasRuntime := map[State]bool{Running: true, Paused: true, Hibernated: false, Stopped: false}
	for from, live := range hasRuntime {
		if from.live() != live {
			t.Errorf("%s: live is %v", from, !live)
		}
		for to := range hasRuntime {
			if got := from.CanBecome(to); got == refused[[2]State{from, to}] {
				t.Errorf("%s to %s: got %v", from, to, got)
			}
		}
	}
}
