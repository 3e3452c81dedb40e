package machine

import (
	"context"
	"errors"
)

// snapshot keeps packets from a gVisor guest while it is saved. gVisor would go on
// queueing them, and save a queue that is half changed. Whatever is loaded from
// that never handles another packet for some of its sockets.
func (r *run) snapshot(ctx context.Context, dir string) error {
	if r.boundary.Virtual {
		return r.instance.Snapshot(ctx, dir)
	}
	release, err := r.gateway.Hush()
	if err != nil {
		return err
	}
	return errors.Join(r.instance.Snapshot(ctx, dir), release())
}
