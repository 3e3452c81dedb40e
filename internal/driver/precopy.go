package driver

import "context"

// Precopier is an Instance that can do most of a snapshot's work before the pause.
type Precopier interface {
	// Precopy readies the next Snapshot, and leaves the guest running or paused as it
	// was. A Snapshot is right without it, after its failure, and however much later.
	Precopy(ctx context.Context) error

	// Shed gives up the pool's space that only makes the next Snapshot quick, and reports
	// whether there was any. It may be called at any time.
	Shed() bool
}
