package machine

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

const (
	helperMemory = 512 << 20
	// helperDisk holds what replaying the journals of two disks writes.
	helperDisk = 1 << 30
)

// inHelper compares disks that a guest's kernel has written.
func (c *comparison) inHelper(ctx context.Context, emit func(treediff.Change) error) error {
	return c.withHelper(ctx, []string{fromDisk, toDisk}, func(l *link, disks []wire.Disk) error {
		return c.run.ask(ctx, diffTimeout+time.Second, func(ctx context.Context) error {
			return l.agent.Diff(ctx, wire.Diff{From: disks[0], To: disks[1], Under: []byte(c.options.Under), Settled: c.options.Settled}, emit)
		})
	})
}

// bootHelper boots the run and the disk that row names, with no network and only the
// given volumes. The caller ends the one and removes the other, after a failure too.
func (mg *Manager) bootHelper(ctx context.Context, row store.Machine, volumes attachments) (*run, error) {
	runtime, err := mg.runtimeFor(row.Isolation)
	row.Agent, row.Runtime, row.CPUs, row.MemoryBytes, row.Volumes = string(mg.cfg.Agent), string(runtime), 1, helperMemory, volumes.String()
	mg.mu.Lock()
	row.UID = mg.unusedUIDLocked()
	mg.mu.Unlock()
	r := mg.runFor(row)
	if err != nil {
		return r, err
	}
	if err := r.provision(ctx, "", func() error { return mg.cfg.Pool.NewDisk(ctx, row.Disk, helperDisk) }); err != nil {
		return r, err
	}
	// With the gateway's sockets closed, nothing gets out.
	if err := r.gateway.Close(); err != nil {
		return r, err
	}
	if err := r.mountForHelper(ctx, volumes); err != nil {
		return r, err
	}
	return r, r.start(ctx, "")
}
