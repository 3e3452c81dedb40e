package machine

import (
	"context"

	"github.com/roostvm/roost/internal/store"
)

// Caller is a connection from a machine's API socket.
type Caller struct{}

type taskList struct{}

func (m *machine) serveInside(*link) {}

func (m *machine) heldAwake() bool { return false }

func (mg *Manager) admitCopiesLocked(store.Machine, int) error { return nil }

func (m *machine) admitCheckpoint(context.Context) error { return nil }
