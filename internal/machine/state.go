package machine

import "slices"

// State is where a machine's memory is.
type State string

// The states, from warmest to coldest.
const (
	Running    State = "running"    // live
	Paused     State = "paused"     // frozen in RAM
	Hibernated State = "hibernated" // in a snapshot on disk
	Stopped    State = "stopped"    // gone
)

var next = map[State][]State{
	Running:    {Paused, Stopped},
	Paused:     {Running, Hibernated, Stopped},
	Hibernated: {Running, Stopped},
	Stopped:    {Running},
}

// CanBecome reports whether one step leads from s to the other state.
func (s State) CanBecome(to State) bool { return s == to || slices.Contains(next[s], to) }

// live reports whether a machine in this state has a runtime.
func (s State) live() bool { return s == Running || s == Paused }

// Intents are recorded before an operation that takes several durable steps.
// Every other operation has one commit point, and what it made before reaching
// that is an orphan.
const (
	intentCreate  = "create"  // start-up unwinds it
	intentStop    = "stop"    // start-up finishes it
	intentDestroy = "destroy" // start-up finishes it
)
