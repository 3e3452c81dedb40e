package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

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
	if err := c.bootHelper(ctx); err != nil {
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

func (c *comparison) bootHelper(ctx context.Context) error {
	mg := c.run.mg
	runtime, err := mg.runtimeFor(c.row.Isolation)
	if err != nil {
		return err
	}
	c.row.Agent, c.row.Runtime, c.row.CPUs, c.row.MemoryBytes = string(mg.cfg.Agent), string(runtime), 1, helperMemory
	mg.mu.Lock()
	c.row.UID = mg.unusedUIDLocked()
	mg.mu.Unlock()
	c.run = mg.runFor(c.row)
	if err := mg.cfg.Pool.NewDisk(ctx, c.row.Disk, helperDisk); err != nil {
		return err
	}
	if err := c.run.provision(ctx, func() {}); err != nil {
		return err
	}
	// With the gateway's sockets closed, nothing gets out.
	if err := c.run.gateway.Close(); err != nil {
		return err
	}
	return call(ctx, memoryTimeout, func(ctx context.Context) (err error) {
		c.run.instance, err = c.run.boundary.Driver.Start(ctx, c.run.spec, "")
		return err
	})
}
