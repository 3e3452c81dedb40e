package machine

import (
	"context"
	"errors"
	"os"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/timing"
)

// capture is a machine at one instant: a disk, and perhaps the memory that goes
// with it. Its files are not yet durable.
type capture struct {
	disk   string
	memory memory
	// stamp is that of the machine's own disk at that instant.
	stamp int64
}

func (c capture) sync(pool *disk.Pool) error {
	if c.memory.snapshot != "" {
		if err := pool.Sync(disk.Snapshots, c.memory.snapshot); err != nil {
			return err
		}
	}
	return pool.Sync(disk.Disks, c.disk)
}

func (c capture) remove(pool *disk.Pool) error {
	return errors.Join(pool.Remove(disk.Disks, c.disk), pool.Remove(disk.Snapshots, c.memory.snapshot))
}

// capture copies the machine and leaves it in the state that it was in. A stopped
// machine has no memory to copy. id names both the disk and the snapshot.
func (m *machine) capture(ctx context.Context, id string, withMemory bool) (capture, error) {
	if withMemory && m.state() != Stopped && m.row.Volumes != "" {
		return capture{}, errMemoryHasVolumes(m.ref)
	}
	c, err := m.captureWith(ctx, id, withMemory, nil)
	if late := m.catchUpAfterCapture(ctx); late != nil && err == nil {
		return c, errors.Join(late, c.remove(m.mg.cfg.Pool))
	}
	return c, err
}

func (m *machine) catchUpAfterCapture(ctx context.Context) error {
	if m.run == nil || !m.run.behind {
		return nil
	}
	m.run.behind = false
	return m.catchUp(ctx)
}

// captureWith calls cloneVolumes, if there is one, at the capture's instant. That
// takes a pause even without memory. The caller then calls catchUpAfterCapture.
func (m *machine) captureWith(ctx context.Context, id string, withMemory bool, cloneVolumes func() error) (c capture, err error) {
	pool := m.mg.cfg.Pool
	c.disk = id
	if withMemory && m.state() != Stopped {
		c.memory = m.memory(id)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.remove(pool))
		}
	}()
	clone := func() error {
		if err := pool.CloneDisk(m.row.Disk, c.disk); err != nil || cloneVolumes == nil {
			return err
		}
		return cloneVolumes()
	}
	diskAlone := c.memory.snapshot == "" && cloneVolumes == nil

	if m.run == nil {
		if err := m.need(ctx, m.needsOfCapture(withMemory)); err != nil {
			return c, err
		}
		if c.memory.snapshot != "" {
			if err := pool.LinkSnapshot(m.row.Snapshot, c.memory.snapshot); err != nil {
				return c, err
			}
		}
		c.stamp = stampDetached
		return c, clone()
	}
	if err := m.readyForCapture(ctx, withMemory); m.run.starved.Load() {
		return c, errStarved(m.ref)
	} else if err != nil {
		m.log.Error("the guest did not sync", "error", err)
		return c, fault.New(fault.Unavailable,
			"%q did not sync its disk in time, so a copy would miss writes; try again, or first run: roost stop %[1]s", m.ref.Name)
	}
	if diskAlone && m.run.boundary.Virtual {
		c.stamp = m.run.stamp(ctx)
		return c, clone()
	}
	if diskAlone {
		err = m.run.overlay.Frozen(clone)
		// The thaw writes. Of a guest's write since, at least the inode is yet to come.
		c.stamp = m.run.stamp(ctx)
		return c, err
	}
	if m.state() == Running {
		// Most of the writing back happens here, while the guest still runs.
		synced := timing.Begin(ctx, "sync the disk")
		err := m.run.overlay.Sync()
		if synced(); err != nil {
			return c, err
		}
	}
	if withMemory {
		if err := m.clearObstacles(ctx); err != nil {
			return c, m.explainObstacle(err, "cannot be copied with its memory", "copy only the disk: fork with --disk-only, or leave out --memory"+m.diskOnlyInSDK())
		}
	}
	if m.state() == Running {
		if p, ok := m.run.instance.(driver.Precopier); ok && withMemory {
			if err := m.run.ask(ctx, memoryTimeout, p.Precopy); m.run.starved.Load() {
				return c, errStarved(m.ref)
			} else if err != nil {
				m.log.Warn("cannot copy the memory ahead of the pause", "error", err)
			}
		}
		resumed := timing.Begin(ctx, "pause")
		defer func() {
			defer resumed()
			if m.run.behind = m.resumeRun(ctx) == nil; !m.run.behind {
				err = errors.Join(err, m.unpause(ctx))
			}
		}()
		if err := m.run.pause(ctx); err != nil {
			return c, err
		}
	}
	if withMemory {
		if err := m.run.save(ctx, c.memory.snapshot); err != nil {
			return c, err
		}
	}
	defer timing.Begin(ctx, "clone the disk")()
	// With the guest paused, a sync does what a freeze would, and much sooner.
	if err := m.run.overlay.Sync(); err != nil {
		return c, err
	}
	c.stamp = m.run.stamp(ctx)
	return c, clone()
}

func (m *machine) needsOfCapture(withMemory bool) needs {
	if withMemory {
		return needs{disk: true, files: hibernationOf(m.row).files()}
	}
	return needs{disk: true}
}

// readyForCapture gets every write to the host. Under gVisor each is there at once,
// and a sync in the guest would only fsync thousands of cached files one by one.
// There, a save needs just an agent that has got over the last one.
func (m *machine) readyForCapture(ctx context.Context, withMemory bool) error {
	switch {
	case m.run.boundary.Virtual:
		return m.flush(ctx, syncTimeout)
	case withMemory && m.state() == Running:
		return m.run.ask(ctx, syncTimeout, m.link.agent.SetClock)
	}
	return nil
}

// save writes a paused run's memory as a new snapshot.
func (r *run) save(ctx context.Context, snapshot string) error {
	defer timing.Begin(ctx, "save the memory")()
	dir := r.mg.cfg.Pool.Path(disk.Snapshots, snapshot)
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := r.mg.call(ctx, memoryTimeout, func(ctx context.Context) error { return r.snapshot(ctx, dir) }); err != nil {
		return err
	}
	return r.keepViews(dir)
}

// memoryInUse bounds what a snapshot of the run would add to the pool.
func (r *run) memoryInUse() int64 {
	if r == nil {
		return 0
	}
	used, err := r.spec.Cgroup.MemoryUsed()
	if err != nil {
		return r.spec.MemoryBytes
	}
	return used
}
