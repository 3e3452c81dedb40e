package machine

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/timing"
	"github.com/roostvm/roost/internal/undo"
)

// Restore puts a machine back to a checkpoint and leaves it running. It returns
// an automatic checkpoint of the disk that was replaced.
func (mg *Manager) Restore(ctx context.Context, ref Ref, id string) (Checkpoint, error) {
	return mg.restore(ctx, ref, id, false)
}

// RestoreFromInside is Restore at the machine's own request. The automatic
// checkpoint counts against its allowance.
func (mg *Manager) RestoreFromInside(ctx context.Context, ref Ref, id string) (Checkpoint, error) {
	return mg.restore(ctx, ref, id, true)
}

func (mg *Manager) restore(ctx context.Context, ref Ref, id string, fromInside bool) (Checkpoint, error) {
	var replaced store.Checkpoint
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		target, err := m.findCheckpoint(ctx, id)
		if err == nil && fromInside {
			err = m.admitCheckpoint(ctx)
		}
		if err != nil {
			return err
		}
		replaced, err = m.restore(ctx, target, fromInside)
		return m.failed(ctx, "restore", err)
	})
	return checkpointOf(replaced), err
}

// restore starts the checkpoint beside the machine as it is, and swaps the two in
// one commit. Until then a failure or a crash leaves the machine untouched, its
// processes included. The old disk itself becomes the automatic checkpoint.
//
// A machine with volumes stops first, since two kernels cannot share one.
func (m *machine) restore(ctx context.Context, target store.Checkpoint, fromInside bool) (_ store.Checkpoint, err error) {
	pool := m.mg.cfg.Pool
	if err := m.mg.needSpace(ctx, "restore", restoreSpace); err != nil {
		return store.Checkpoint{}, err
	}
	if err := m.mg.needDisk(ctx, m.ref.Org, "restore, which keeps the disk that it replaces"); err != nil {
		return store.Checkpoint{}, err
	}
	release, err := m.admitRun()
	if err != nil {
		return store.Checkpoint{}, err
	}
	defer release()
	if err := m.need(ctx, needs{files: captureOf(target).files(), volumes: attachmentsOf(m.row)}); err != nil {
		return store.Checkpoint{}, err
	}
	keepOffloaded, err := m.keepOffloadedDisk(ctx)
	if err != nil {
		return store.Checkpoint{}, err
	}
	if m.row.Volumes != "" {
		if err := m.stopUnasked(ctx); err != nil {
			return store.Checkpoint{}, err
		}
	}
	var u undo.Stack
	defer u.RunIfError(&err)

	defer m.mg.stock.holdOff()()
	old := m.row
	row := old
	replaced := nextCheckpoint(&row, capture{disk: old.Disk}, "before restoring "+target.ID, true)
	replaced.FromInside, replaced.Undoes = fromInside, target.ID
	row = m.mg.rewound(row, target)
	from := captureOf(target).memory
	if want := wantedOf(row); fromInside && (row.Privileges != "" || int(row.CPUs) > want.CPUs || row.MemoryBytes > want.MemoryBytes) {
		from = memory{} // it may have privileges or a size that have been taken away since
	}
	cloned := timing.Begin(ctx, "make the disk")
	err = pool.CloneDisk(target.Disk, row.Disk)
	if cloned(); err != nil {
		return replaced, err
	}
	u.Push(func() error { return pool.Remove(disk.Disks, row.Disk) })

	m.stopAdmitting()
	settled := make(chan error, 1)
	go func() { settled <- errors.Join(m.settle(ctx), pool.Sync(disk.Disks, row.Disk)) }()
	l, err := m.launchOrBoot(ctx, plan{row: row, from: from})
	if err == nil {
		u.Push(func() error { return m.abandon(ctx, l) })
	}
	if m.state() == Running {
		u.Push(func() error { return m.unpause(ctx) })
	}
	if err := errors.Join(err, <-settled); err != nil {
		return replaced, err
	}
	committed := timing.Begin(ctx, "commit")
	err = m.commit(ctx, l.row, insertCheckpoint(ctx, replaced), keepOffloaded)
	if committed(); err != nil {
		return replaced, err
	}

	ended := timing.Begin(ctx, "end the old runtime")
	m.dropLink()
	m.endRun(ctx)
	ended()
	m.tidy(pool.Remove(disk.Snapshots, old.Snapshot))
	m.take(l)
	m.showCheckpoints(ctx)
	m.announceRestore(target, replaced)
	m.backup.job.nudge()
	return replaced, nil
}

// rewound returns row with a new disk that descends from target. The size that was
// last asked for stays, and waits where target does not fit it.
func (mg *Manager) rewound(row store.Machine, target store.Checkpoint) store.Machine {
	row.Disk, row.Source, row.Volumes = newID(), target.ID, row.NextVolumes
	row.Head, row.Branch = target.ID, row.Branch+1
	row.SavedStamp, row.WakeAt = stampUnknown, 0 // both were the old disk's
	saved, want := Size{int(target.CPUs), target.MemoryBytes, target.DiskBytes}, wantedOf(row)
	want.DiskBytes = max(want.DiskBytes, saved.DiskBytes)
	return sized(row, mg.cfg.Boundaries[row.Isolation].around(saved, want, saved.MemoryBytes), want)
}

// settle gets all that it can of the guest's writes onto the disk, and pauses it.
// A guest that does not cooperate cannot prevent the restore.
func (m *machine) settle(ctx context.Context) error {
	if m.run == nil {
		return nil
	}
	defer timing.Begin(ctx, "sync the old disk")()
	if err := errors.Join(m.flush(ctx, partingTimeout), m.mg.call(ctx, partingTimeout, m.run.instance.Pause)); err != nil {
		m.event(ctx, eventSyncFailed, err, "the guest did not sync before the restore, so the automatic checkpoint may lack its latest writes")
	}
	return m.persist()
}
