package machine

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/disk"
)

const (
	// syncTimeout is how long a guest gets to write everything out.
	syncTimeout = time.Minute
	// partingTimeout replaces it where the guest must not be able to stand in the
	// way: in a stop and a restore.
	partingTimeout = 15 * time.Second
	// drainTimeout is how long a requested sleep lets short requests finish.
	drainTimeout = 2 * time.Second
)

// Pause syncs a running machine's disk and freezes it in RAM. A machine that
// already sleeps stays as it is.
func (mg *Manager) Pause(ctx context.Context, ref Ref) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error { return m.sleepOnRequest(ctx, m.pause) })
}

// Hibernate saves a machine's memory and ends its runtime. A machine that has no
// runtime stays as it is.
func (mg *Manager) Hibernate(ctx context.Context, ref Ref) (Info, error) {
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		return m.explainObstacle(m.sleepOnRequest(ctx, m.hibernate), "cannot hibernate", "pause or stop the machine")
	})
}

// Stop ends a machine's processes and keeps its disk.
func (mg *Manager) Stop(ctx context.Context, ref Ref) (Info, error) {
	return mg.operate(ctx, ref, (*machine).stop)
}

// Restart stops a machine and boots it from its disk.
func (mg *Manager) Restart(ctx context.Context, ref Ref) (Info, error) {
	return mg.operate(ctx, ref, (*machine).restart)
}

func (m *machine) restart(ctx context.Context) error {
	release, err := m.admitRun()
	if err != nil {
		return err
	}
	defer release()
	if err := m.needToStart(ctx, memory{}); err != nil {
		return err
	}
	if err := m.stop(ctx); err != nil {
		return err
	}
	return m.start(ctx)
}

// sleepOnRequest puts the machine to sleep at a user's word. Attached commands
// freeze with it and go on at the next wake; any other request is served.
func (m *machine) sleepOnRequest(ctx context.Context, sleep func(context.Context) error) error {
	m.stopAdmitting()
	m.standing.owed.Store(false)
	for end := time.Now().Add(drainTimeout); m.state() == Running && m.holders().all > 0 && time.Now().Before(end); {
		time.Sleep(2 * time.Millisecond)
	}
	err := sleep(ctx)
	if held := m.holders(); held.all > held.attached {
		m.inBackground("wake for a request in progress", func(ctx context.Context) error {
			if m.link == nil {
				return nil // it was stopped meanwhile, which ended the request
			}
			return m.wakeWhenAllowed(ctx)
		})
	}
	return err
}

// flush has the guest hand every write to the host. A paused VM that is not known
// to have done so runs for the moment that it takes.
func (m *machine) flush(ctx context.Context, limit time.Duration) error {
	r := m.run
	switch {
	case m.state() == Running:
		return r.ask(ctx, limit, m.link.agent.Sync)
	case r == nil || r.synced || !r.boundary.Virtual: // gVisor's writes are the host's at once
		return nil
	case r.starved.Load():
		return errStarved(m.ref)
	}
	err := r.resume(ctx)
	if err == nil {
		err = r.ask(ctx, limit, m.link.agent.Sync)
	}
	err = errors.Join(err, r.pause(ctx))
	r.synced = err == nil
	return err
}

// persist makes what the guest has flushed durable on the host.
func (m *machine) persist() error {
	if m.run == nil {
		return nil
	}
	return errors.Join(m.run.overlay.Sync(), m.mg.cfg.Pool.Sync(disk.Disks, m.row.Disk), m.persistVolumes())
}

func (m *machine) pause(ctx context.Context) error {
	if !m.state().live() {
		return nil
	}
	m.stopAdmitting()
	m.beforeSleep(ctx)
	flushErr := m.flush(ctx, syncTimeout)
	if flushErr != nil && !m.run.ended() {
		m.event(ctx, eventSyncFailed, flushErr, "the guest did not sync before it slept, so its latest writes are only in its memory")
	}
	if m.state() == Running {
		if flushErr == nil {
			m.noteObstacles(ctx)
		}
		if err := m.freeze(ctx); err != nil {
			return m.failed(ctx, "pause", err)
		}
	}
	m.run.synced = flushErr == nil
	if err := m.persist(); err != nil {
		return m.failed(ctx, "sync", err)
	}
	if m.run.synced {
		m.autosave(ctx)
	}
	return nil
}

// freeze pauses the runtime without a word to the guest.
func (m *machine) freeze(ctx context.Context) error {
	if err := m.run.pause(ctx); err != nil {
		return errors.Join(err, m.unpause(ctx))
	}
	m.notePaused(ctx)
	return nil
}

// unpause ends a pause that the record does not show. If the runtime will not
// resume, the record takes the pause, so that the next request tries again.
func (m *machine) unpause(ctx context.Context) error {
	if err := m.resumeRun(ctx); err != nil {
		m.stopAdmitting()
		m.notePaused(ctx)
		return err
	}
	return m.catchUp(ctx)
}

func (m *machine) hibernate(ctx context.Context) error {
	if !m.state().live() {
		return nil
	}
	release, err := m.mg.claimSpace(ctx, "hibernate", criticalSpace, m.run.memoryInUse())
	if err != nil {
		return err
	}
	defer release()
	if err := m.pauseForSave(ctx); err != nil {
		return err
	}
	if err := m.commitHibernation(ctx); err != nil {
		return m.failed(ctx, "hibernate", errors.Join(err, m.runAfterFailedSave(ctx)))
	}
	if m.holders().all == 0 && m.link.kept.Load() == 0 {
		m.dropLink()
	} else {
		m.link.plug(nil)
	}
	m.endRun(ctx)
	return nil
}

// runAfterFailedSave resumes even a machine that was paused, since a runtime may need
// to run before it can save again. If a limit forbids that, it runs only for a moment.
func (m *machine) runAfterFailedSave(ctx context.Context) error {
	release, err := m.admitRun()
	if err != nil {
		return errors.Join(m.resumeRun(ctx), m.run.pause(ctx))
	}
	defer release()
	m.touch()
	if err := m.resume(ctx); err != nil {
		return err
	}
	return m.catchUp(ctx)
}

// pauseForSave leaves a machine that has an obstacle in the state that it was in,
// unless that arose while it was being paused.
func (m *machine) pauseForSave(ctx context.Context) error {
	m.stopAdmitting()
	if err := m.clearObstacles(ctx); err != nil {
		return err
	}
	if err := m.pause(ctx); err != nil || m.run.obstacles.atPause == nil {
		return err
	}
	return m.clearObstacles(ctx)
}

// commitHibernation saves the paused machine's memory and records it. The machine
// is still alive, so a failure or a crash here costs nothing.
func (m *machine) commitHibernation(ctx context.Context) error {
	pool := m.mg.cfg.Pool
	row := moved(m.row, Hibernated)
	row.Snapshot = newID()
	err := m.run.save(ctx, row.Snapshot)
	if err == nil {
		err = errors.Join(pool.Sync(disk.Snapshots, row.Snapshot), m.persist())
	}
	if err == nil {
		if m.unchanged(ctx) {
			row.SavedStamp = stampDetached
		}
		err = m.commit(ctx, row)
	}
	if err != nil {
		return errors.Join(err, pool.Remove(disk.Snapshots, row.Snapshot))
	}
	return nil
}
