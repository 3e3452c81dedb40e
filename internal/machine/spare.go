package machine

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
)

// spawner returns nil for a run whose runtime cannot start before its disk is mounted.
func (r *run) spawner() driver.Spawner {
	if spawner, ok := r.boundary.Driver.(driver.Spawner); ok && len(r.spec.Volumes) == 0 {
		return spawner
	}
	return nil
}

// spawn makes all that needs neither the disk nor the machine, unless the run has it. Call
// end after a failure too.
func (r *run) spawn(ctx context.Context) error {
	if r.gateway != nil {
		return nil
	}
	if err := r.lay(ctx); err != nil || r.spawner() == nil {
		return err
	}
	defer timing.Begin(ctx, "spawn the runtime")()
	err := r.mg.call(ctx, memoryTimeout, func(ctx context.Context) (err error) {
		r.spare, err = r.spawner().Spawn(ctx, r.spec)
		return err
	})
	if err != nil && ctx.Err() == nil { // the start tries again, and knows what is to blame
		r.mg.cfg.Log.Warn("cannot start a runtime ahead of its disk", "run", r.name, "error", err)
	}
	return nil
}

// runSpare reports false if the run has no spare that can be used.
func (r *run) runSpare(ctx context.Context) (ran bool, _ error) {
	if r.spare == nil {
		return false, nil
	}
	err := r.mg.call(ctx, memoryTimeout, func(ctx context.Context) (err error) {
		spare := r.spare
		r.spare = nil
		r.instance, err = spare.Run(ctx)
		return err
	})
	if errors.Is(err, driver.ErrSpoiled) {
		r.mg.cfg.Log.Warn("starting the runtime again", "run", r.name, "error", err)
		return false, nil
	}
	return true, err
}

// spareOrder is all that a spare runtime fixes. None is kept for a machine with volumes, or
// for memory that was saved with an earlier agent or runtime.
func (mg *Manager) spareOrder(row store.Machine) (_ stockOrder, ok bool) {
	boundary := mg.cfg.Boundaries[row.Isolation]
	_, ok = boundary.Driver.(driver.Spawner)
	ok = ok && row.Volumes == "" && row.Agent == string(mg.cfg.Agent) && row.Runtime == string(boundary.Runtime)
	return stockOrder{shape: shape{isolation: row.Isolation, cpus: row.CPUs, memory: row.MemoryBytes}}, ok
}

func (mg *Manager) makeSpare(ctx context.Context, o stockOrder) (*stocked, error) {
	row := mg.rowOfNobody(o)
	row.Processes = DefaultProcesses
	k := &stocked{order: o, run: mg.runFor(row)}
	err := k.run.spawn(ctx)
	if err == nil && k.run.spare == nil {
		err = errors.New("the runtime did not start")
	}
	return k, err
}

// newRun returns a run that was made ahead and fits row, or else one of which nothing is made
// yet. It ignores the run that row names.
func (m *machine) newRun(ctx context.Context, row store.Machine) *run {
	if r := m.takeEarlyRun(ctx, row); r != nil {
		return r
	}
	return m.mg.spareOrNewRun(ctx, row)
}

func (mg *Manager) spareOrNewRun(ctx context.Context, row store.Machine) *run {
	if o, ok := mg.spareOrder(row); ok {
		if k := mg.stock.take(&mg.stock.spares, o); k != nil {
			defer timing.Begin(ctx, "take a spare runtime")()
			k.run.describe(row)
			k.run.noteOwner(row.ID)
			return k.run
		}
	}
	row.Run = newRunName(row.ID)
	return mg.runFor(row)
}

// earlyRun is a copy's run, which is made while the source is captured.
type earlyRun struct {
	// done is closed once run is set, or is known to stay nil.
	done chan struct{}
	run  *run
	// row is what it was made for.
	row store.Machine
}

// beginRun makes a run for a machine that is about to load the given memory. The caller must
// call dropEarlyRun in the same turn.
func (m *machine) beginRun(ctx context.Context, from memory) {
	e := &earlyRun{done: make(chan struct{}), row: m.row}
	e.row.Agent, e.row.Runtime = from.agent, from.runtime
	m.early = e
	go func() {
		defer close(e.done)
		r := m.mg.spareOrNewRun(ctx, e.row)
		if err := r.spawn(ctx); err != nil { // the launch meets the fault again, and reports it
			m.tidy(r.end(ctx))
			return
		}
		e.run = r
	}()
}

func (m *machine) takeEarlyRun(ctx context.Context, row store.Machine) *run {
	e := m.early
	if e == nil {
		return nil
	}
	if e.row.Agent != row.Agent || e.row.Runtime != row.Runtime || e.row.Volumes != row.Volumes || sizeOf(e.row) != sizeOf(row) {
		m.dropEarlyRun(ctx)
		return nil
	}
	<-e.done
	m.early = nil
	return e.run
}

func (m *machine) dropEarlyRun(ctx context.Context) {
	if e := m.early; e != nil {
		<-e.done
		if m.early = nil; e.run != nil {
			m.tidy(e.run.end(ctx))
		}
	}
}
