package driver

import (
	"context"
	"errors"
)

// ErrSpoiled is Run's answer when it has given up a spare before any guest ran. No
// process is left, and the caller may go on with Start.
var ErrSpoiled = errors.New("the spare runtime cannot be used")

// Spawner is a Driver that can start a runtime before its root is mounted, and before
// anyone knows what it will run.
type Spawner interface {
	// Spawn needs all of a spec without volumes but for Root. The spare uses no processor
	// while it waits, and Adopt does not find it. A failed Spawn leaves no process, and
	// the caller may go on with Start.
	Spawn(ctx context.Context, spec Spec) (Spare, error)
}

// Spare is a runtime without a guest. The caller calls Load and then Run, or else kills
// the cgroup and calls Close.
type Spare interface {
	// Load begins a boot, or the load of the snapshot directory if one is given, and does
	// not wait. The spec may differ from Spawn's in Root and Processes. No guest runs, and
	// Root need not be mounted, until Run, which also reports what goes wrong here.
	Load(ctx context.Context, spec Spec, snapshot string)

	// Run ends as Start does, and includes Close.
	Run(ctx context.Context) (Instance, error)

	// Close lets go of the runtime.
	Close() error

	// Done is closed when the runtime has ended.
	Done() <-chan struct{}
}
