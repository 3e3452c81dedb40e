// Package catalog makes images: from recipes, registries, archives and
// Dockerfiles. The machine package keeps them.
package catalog

import (
	"log/slog"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/network"
)

// Catalog makes images for one node's machines.
type Catalog struct {
	Machines *machine.Manager
	// Network judges where a pull may connect, unless it is the operator's.
	Network *network.Network
	Log     *slog.Logger
	// MaxBytes bounds the unpacked size of an image.
	MaxBytes int64

	// packing is held while an image from outside is packed.
	packing     *semaphore.Weighted
	packingOnce sync.Once

	builtIns builtIns
}
