package machine

import (
	"context"

	"github.com/roostvm/roost/internal/disk"
)

func (m *machine) stop(ctx context.Context) error {
	row := m.row
	m.stoppedOnRequest(&row)
	if m.state() == Stopped {
		if row == m.row {
			return nil
		}
		return m.commit(ctx, row)
	}
	m.stopAdmitting()
	row.Intent = intentStop
	m.follow(ctx, row)
	if m.run != nil {
		if err := m.shutDown(ctx); err != nil {
			m.event(ctx, eventSyncFailed, err, "the guest could not shut down and was killed; writes that it had not synced may be lost")
		}
	}
	m.halt(ctx)
	return nil
}

// stopUnasked is a stop after which cron still starts the machine.
func (m *machine) stopUnasked(ctx context.Context) error {
	wakeAt := m.row.WakeAt
	if err := m.stop(ctx); err != nil {
		return err
	}
	row := m.row
	row.WakeAt = wakeAt
	return m.commit(ctx, row)
}

// shutDown lets the guest end its processes and sync, from the reserve if need be.
func (m *machine) shutDown(ctx context.Context) error {
	if m.run.starved.Load() {
		if err := m.mg.needSpace(ctx, "sync", lastSpace); err != nil {
			return err
		}
	}
	if err := m.run.resume(ctx); err != nil {
		return err
	}
	return m.run.ask(ctx, partingTimeout, m.link.agent.Shutdown)
}

// halt drops the machine's memory, live or saved, without asking the guest.
func (m *machine) halt(ctx context.Context) {
	m.stopAdmitting()
	m.dropLink()
	m.endRun(ctx)
	snapshot, row := m.row.Snapshot, moved(m.row, Stopped)
	if row.Intent == intentStop {
		row.Intent = ""
	}
	m.follow(ctx, row)
	m.tidy(m.mg.cfg.Pool.Remove(disk.Snapshots, snapshot))
}

func (m *machine) endRun(ctx context.Context) {
	m.mu.Lock()
	r := m.run
	m.run = nil
	m.mu.Unlock()
	if r != nil {
		m.tidy(r.endMetered(ctx))
	}
	if m.row.Intent == intentDestroy {
		m.mg.cfg.Meter.Retire(chargedTo(m.row))
	}
}

func (m *machine) crashed(ctx context.Context) {
	m.event(ctx, eventCrashed, nil, "the machine's runtime ended; its disk is kept, and the next use boots from it")
	m.halt(ctx)
}
