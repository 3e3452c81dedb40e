package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

const (
	helperMemory = 512 << 20
	// helperDisk holds what replaying the journals of two disks writes.
	helperDisk = 1 << 30
)

// inHelper compares disks that a guest's kernel has written, which the host must
// not mount. A VM boots for the purpose, from the machine's image and a blank
// disk. It runs no commands, and is trusted no more than the machine.
func (c *comparison) inHelper(ctx context.Context, emit func(treediff.Change) error) error {
	l := c.run.mg.newLink()
	defer l.close()
	var err error
	if c.run, err = c.run.mg.bootHelper(ctx, c.row, nil); err != nil {
		return fmt.Errorf("boot a helper: %w", err)
	}
	l.plug(c.run.instance)
	from, fromErr := c.describe(fromDisk)
	to, toErr := c.describe(toDisk)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	c.run.mg.spawn(func() {
		l.lendDisks(func(key string) (string, error) {
			if key != fromDisk && key != toDisk {
				return "", os.ErrNotExist
			}
			return c.file(key), nil
		})
	})
	return c.run.ask(ctx, diffTimeout+time.Second, func(ctx context.Context) error {
		return l.agent.Diff(ctx, wire.Diff{From: from, To: to, Under: []byte(c.options.Under), Settled: c.options.Settled}, emit)
	})
}

func (c *comparison) describe(name string) (wire.Disk, error) {
	info, err := os.Stat(c.file(name))
	if err != nil {
		return wire.Disk{}, err
	}
	return wire.Disk{Key: name, Size: info.Size()}, nil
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
	if err := mg.cfg.Pool.NewDisk(ctx, row.Disk, helperDisk); err != nil {
		return r, err
	}
	if err := r.provision(ctx, network.Spec{}); err != nil {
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
