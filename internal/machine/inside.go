package machine

import "context"

func (m *machine) serveInside(*link) {}

func (m *machine) heldAwake() bool { return false }

func (m *machine) admitCopies(context.Context, int) error { return nil }

func (m *machine) admitCheckpoint(context.Context) error { return nil }
