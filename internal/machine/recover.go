package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

// recover makes the host agree with the records, wherever the last server
// stopped: it re-adopts the runtimes, finishes or unwinds the operations that were
// in progress, and removes the orphans.
func (mg *Manager) recover(ctx context.Context) error {
	if err := errors.Join(os.MkdirAll(mg.runsDir(), 0o700), os.Chmod(mg.cfg.RunDir, 0o700)); err != nil {
		return err
	}
	rows, err := mg.cfg.Store.Read.MachinesOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	if err := mg.endOrphanRuns(ctx, rows); err != nil {
		return err
	}
	var machines errgroup.Group
	machines.SetLimit(8 * runtime.NumCPU())
	for _, row := range rows {
		m := mg.newMachine(row)
		m.turn <- struct{}{}
		mg.mu.Lock()
		mg.enrolLocked(m)
		mg.mu.Unlock()
		machines.Go(func() error {
			defer m.endTurn()
			return m.recover(ctx)
		})
	}
	if err := machines.Wait(); err != nil {
		return err
	}
	return mg.sweep(ctx)
}

// endOrphanRuns also thaws the runs that it keeps, before anything waits on one.
func (mg *Manager) endOrphanRuns(ctx context.Context, rows []store.Machine) error {
	recorded := map[string]bool{}
	for _, row := range rows {
		recorded[row.Run] = true
	}
	names, err := mg.runsOnHost()
	if err != nil {
		return err
	}
	for _, name := range names {
		r := mg.runNamed(name)
		if recorded[name] {
			err = r.overlay.Thaw()
		} else {
			err = r.end(ctx)
		}
		if err != nil {
			mg.cfg.Log.Error("cannot clean up", "run", name, "error", err)
		}
	}
	return nil
}

func (m *machine) recover(ctx context.Context) error {
	if m.state().live() {
		if err := m.adopt(ctx); err != nil {
			if !errors.Is(err, driver.ErrNotRunning) {
				return fmt.Errorf("take over machine %q, which is left running: %w", m.ref.Name, err)
			}
			if m.row.Intent == "" {
				m.event(ctx, eventCrashed, err, "the machine's runtime ended while the server was away; its disk is kept, and the next use boots from it")
			}
			m.halt(ctx)
		}
	}
	switch m.row.Intent {
	case intentCreate, intentDestroy:
		if err := m.erase(ctx); err != nil {
			return fmt.Errorf("remove %s: %w", m.ref.Name, err)
		}
		if m.row.Intent == intentDestroy {
			m.mg.announce(Change{Before: m.info(), Destroyed: true, Expired: due(m.row)})
		}
		m.forget()
	case intentStop:
		return m.stop(ctx)
	}
	return nil
}

// adopt takes over the recorded run, and puts it in the recorded state. The agent
// is prepared at the first use, so that a guest cannot hold up start-up.
func (m *machine) adopt(ctx context.Context) error {
	r := m.mg.runFor(m.row)
	r.recallUID()
	if err := r.adopt(ctx, m.wayOut()); errors.Is(err, driver.ErrNotRunning) {
		m.tidy(m.endLostRun(ctx, r))
		return err
	} else if err != nil {
		return errors.Join(err, r.letGo()) // a fault of the host's must not cost the machine its memory
	}
	_, noMark := os.Stat(r.starvedMark())
	r.starved.Store(noMark == nil)
	l := launched{run: r, link: m.mg.newLink()}
	l.link.plug(r.instance)
	m.recoverResume(ctx, r)
	m.take(l)
	var err error
	if m.state() == Paused {
		err = r.pause(ctx)
	} else {
		err = m.unpause(ctx)
	}
	if err != nil {
		m.log.Error("the runtime does not answer", "error", err)
	}
	return nil
}

func (r *run) adopt(ctx context.Context, wayOut network.Spec) error {
	pids, err := r.spec.Cgroup.PIDs()
	if err != nil {
		return err
	} else if len(pids) == 0 {
		return driver.ErrNotRunning
	}
	err = r.mg.call(ctx, memoryTimeout, func(ctx context.Context) (err error) {
		r.instance, err = r.boundary.Driver.Adopt(ctx, r.spec)
		return err
	})
	if err == nil {
		err = r.connect(r.mg.cfg.Network.Adopt, wayOut)
	}
	if err != nil {
		return fmt.Errorf("%w (killing its processes %v gives up its memory and keeps its disk)", err, pids)
	}
	return nil
}

// sweep deletes the disks and snapshots that no record names.
func (mg *Manager) sweep(ctx context.Context) error {
	checkpoints, err := mg.cfg.Store.Read.CheckpointsOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	volumes, err := mg.cfg.Store.Read.VolumesOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	keep := map[string]bool{}
	for _, id := range volumes {
		keep[id] = true
	}
	for _, c := range checkpoints {
		keep[c.Disk], keep[c.Snapshot] = true, true
	}
	for _, row := range mg.rows() {
		keep[row.Disk], keep[row.Snapshot] = true, true
	}
	images, err := mg.cfg.Store.Read.ImagesOnNode(ctx, mg.node())
	if err != nil {
		return err
	}
	for _, row := range images {
		keep[row.Disk], keep[row.Snapshot] = true, true
	}
	for id := range mg.steps.byDisk {
		keep[id] = true
	}
	copies, err := mg.keptCopies(ctx)
	if err != nil {
		return err
	}
	stranded, err := mg.keepStranded(ctx)
	if err != nil {
		return err
	}
	for _, id := range append(copies, stranded...) {
		keep[id] = true
	}
	return errors.Join(mg.finishOffloads(ctx), mg.cfg.Pool.Sweep(disk.Disks, keep), mg.cfg.Pool.Sweep(disk.Snapshots, keep))
}
