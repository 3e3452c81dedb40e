package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	// offloadsAtOnce bounds those that idleness begins.
	offloadsAtOnce = 4
	// cronMargin keeps a machine on the host whose cron entry a fetch would make late.
	cronMargin = 10 * time.Minute
)

// Offload takes a machine with its checkpoints off the host, once the bucket has all of it.
// One that has a runtime is hibernated first. Any use brings it back.
func (mg *Manager) Offload(ctx context.Context, ref Ref) (Info, error) {
	return mg.withBucket(ctx, ref, func(m *machine, ctx context.Context) error {
		// A store that is down must not cost a machine its connections.
		if err := m.backUpNow(ctx, inPassing); err != nil {
			return err
		}
		if _, err := mg.Hibernate(ctx, m.info().Ref()); err != nil {
			return err
		}
		return m.offload(ctx)
	})
}

func (m *machine) errUsedMeanwhile() error {
	return fault.New(fault.Conflict, "%q was used while it was being offloaded, so it stays on the host; try again once it is idle", m.ref.Name)
}

func (m *machine) offload(ctx context.Context) error {
	job := m.backup.job
	err := job.exclusively(ctx, func(ctx context.Context) error {
		at, err := m.storeChecked(ctx, whole)
		if err := job.note(err); err != nil {
			return err
		}
		return m.inTurn(ctx, func(ctx context.Context) error {
			if !restedBetween(at.row, m.row) {
				return m.errUsedMeanwhile()
			}
			if err := m.mg.cfg.Store.Write(ctx, m.markOffloaded(ctx)); err != nil {
				return err
			}
			m.tidy(m.dropFiles(ctx))
			if !at.last.Offloaded {
				m.emit("machine.offloaded", "the machine was offloaded to the object store, and comes back at its next use", nil)
			}
			return nil
		})
	})
	if err != nil {
		job.nudge()
	}
	return err
}

// restedBetween reports whether a machine's files are the same under two of its records. One
// that was paused has not rested: a stop lets its guest write, and leaves no trace of that.
func restedBetween(was, now store.Machine) bool {
	return !State(was.State).live() && !State(now.State).live() && now.LastRunningAt == was.LastRunningAt &&
		now.Disk == was.Disk && now.Snapshot == was.Snapshot && now.Checkpoints+now.AutoCheckpoints == was.Checkpoints+was.AutoCheckpoints
}

// storeChecked is a backup that is read back from the bucket, which is about to have the only
// copy. What it finds damaged it sends again.
func (m *machine) storeChecked(ctx context.Context, d depth) (instant, error) {
	for repaired := false; ; repaired = true {
		at, err := m.backUp(ctx, d, m.inTurn)
		if err != nil {
			return at, err
		}
		files := slices.DeleteFunc(ownFiles(at.row, "", at.checkpoints), func(f file) bool { return !m.mg.onHost(f) })
		if !at.last.Offloaded {
			files = append(files, diskFile(cmp.Or(at.next.Disk, at.last.Disk)))
		}
		for _, a := range attachmentsOf(at.row) {
			if last, err := m.mg.lastVolumeBackup(ctx, a.ID); err != nil {
				return at, err
			} else if d == andVolumes && !last.Offloaded { // an offload leaves them on the host
				files = append(files, diskFile(last.Disk))
			}
		}
		// Once the machine has left the node, only an image keeps a copy of its base.
		if from, _ := m.mg.findImage(ctx, Ref{Org: at.row.Org, Name: at.row.Image}); d == andVolumes && from.Digest != at.row.ImageDigest {
			files = append(files, blobFile(at.row.ImageDigest))
		}
		err = m.mg.check(ctx, files)
		if _, damaged := errors.AsType[*archive.Damage](err); !damaged || repaired {
			return at, err
		}
		m.log.Warn("the backup is damaged, and is sent again", "cause", err)
	}
}

// ownFiles lists what a machine has in the pool beside its disk: that disk's copy, and then
// its checkpoints from the newest on, and its hibernation.
func ownFiles(row store.Machine, copyID string, checkpoints []store.Checkpoint) []file {
	files := capture{disk: copyID}.files()
	for _, c := range slices.Backward(checkpoints) {
		files = append(files, captureOf(c).files()...)
	}
	return slices.DeleteFunc(append(files, hibernationOf(row).files()...), func(f file) bool { return f.area == blobArea })
}

func (m *machine) ownFiles(ctx context.Context, q *store.Queries) ([]file, error) {
	last, lastErr := q.GetMachineBackup(ctx, m.row.ID)
	checkpoints, checkpointsErr := q.ListCheckpoints(ctx, m.row.ID)
	return ownFiles(m.row, last.Disk, checkpoints), errors.Join(lastErr, checkpointsErr)
}

// markOffloaded returns the part of a commit after which the machine's files may go. It
// needs the turn and a whole backup. Each file goes on counting towards the disk limit,
// with the blocks that those before it lack.
func (m *machine) markOffloaded(ctx context.Context) func(*store.Queries) error {
	files, err := m.ownFiles(ctx, m.mg.cfg.Store.Read)
	var counts []store.CountArchivedFileParams
	s := &survey{ctx: ctx, pool: m.mg.cfg.Pool, err: err}
	counted := s.blocks(disk.Disks, m.row.Disk)
	for i, f := range files {
		before := counted.Bytes()
		if counted = disk.Union(counted, s.blocks(f.area, f.id)); i > 0 && m.mg.onHost(f) {
			counts = append(counts, store.CountArchivedFileParams{Area: string(f.area), ID: f.id, CountedBytes: counted.Bytes() - before})
		}
	}
	return func(q *store.Queries) error {
		if s.err != nil {
			return s.err
		}
		for i, f := range files {
			switch row, err := archived(ctx, q, f); {
			case err != nil:
				return err
			case row.Ref == "":
				return m.errUsedMeanwhile()
			case row.Damaged && (m.mg.onHost(f) || i == 0 && m.mg.onHost(diskFile(m.row.Disk))):
				return fault.New(fault.Conflict, "the backup of %q has just been found damaged, so it stays on the host and is sent again; try again", m.ref.Name)
			}
		}
		for _, count := range counts {
			if err := q.CountArchivedFile(ctx, count); err != nil {
				return err
			}
		}
		return setOffloaded(ctx, q, m.row.ID, true)
	}
}

// dropFiles removes those of a machine that is recorded as offloaded. One that has since been
// found damaged in the bucket stays, to be sent again.
func (m *machine) dropFiles(ctx context.Context) error {
	mg := m.mg
	files, err := m.ownFiles(ctx, mg.cfg.Store.Read)
	if err != nil {
		return err
	}
	err = mg.cfg.Pool.Remove(disk.Disks, m.row.Disk)
	for _, f := range files {
		if !mg.onHost(f) {
			continue
		}
		row, readErr := archived(ctx, mg.cfg.Store.Read, f)
		if err = errors.Join(err, readErr); row.Ref != "" && !row.Damaged {
			err = errors.Join(err, mg.cfg.Pool.Remove(f.area, f.id))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backup.dropped = true
	return err
}

// finishOffloads removes what the last server had left or fetched of offloaded machines.
func (mg *Manager) finishOffloads(ctx context.Context) error {
	if mg.backups == nil {
		return nil
	}
	all, err := mg.cfg.Store.Read.MachineBackupsOnNode(ctx, mg.node())
	offloaded := map[string]bool{}
	for _, b := range all {
		offloaded[b.Machine] = b.Offloaded
	}
	for _, m := range mg.all() {
		if err == nil && offloaded[m.info().ID] {
			err = m.inTurn(ctx, m.dropFiles)
		}
	}
	return err
}

// keepOffloadedDisk returns the part of a restore's commit that makes a checkpoint of an
// offloaded machine's disk, without fetching it. A copy that the host has may be the only sound one.
func (m *machine) keepOffloadedDisk(ctx context.Context) (func(*store.Queries) error, error) {
	id, diskID := m.row.ID, m.row.Disk
	last, err := m.mg.lastBackup(ctx, id)
	if err != nil || !last.Offloaded {
		return func(*store.Queries) error { return nil }, err
	}
	if err := m.checkStillOwn(ctx); err != nil {
		return nil, err
	}
	return func(q *store.Queries) error {
		row, err := archived(ctx, q, diskFile(last.Disk))
		if err != nil {
			return err
		}
		row.ID = diskID
		return errors.Join(q.PutArchivedFile(ctx, store.PutArchivedFileParams(row)), setOffloaded(ctx, q, id, false))
	}, m.mg.putBackIfHere(last.Disk, diskID)
}

func (mg *Manager) watchOffloads() {
	after := mg.cfg.Backups.OffloadAfter
	busy := make(chan struct{}, offloadsAtOnce)
	// tried is closed for each machine when its attempt, and the pause after a failure, is over.
	tried := map[*machine]chan struct{}{}
	mg.every(max(100*time.Millisecond, min(after/5, time.Minute)), func() {
		for m, over := range tried {
			if isClosed(over) {
				delete(tried, m)
			}
		}
		for _, m := range mg.all() {
			if tried[m] != nil || !m.restsSince(after) {
				continue
			}
			over := make(chan struct{})
			tried[m] = over
			mg.spawn(func() {
				defer close(over)
				m.offloadIdle(busy)
			})
		}
	})
}

// restsSince reports whether the machine is due to be offloaded.
func (m *machine) restsSince(after time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	used := latest(store.TimeOf(m.row.UpdatedAt), m.backup.neededAt)
	return m.backup.job != nil && !m.backup.dropped && !m.state().live() && isSettled(m.row) && m.leases == 0 && time.Since(used) >= after &&
		(m.row.WakeAt == 0 || m.row.Held || time.Until(store.TimeOf(m.row.WakeAt)) > max(after, cronMargin))
}

func (m *machine) offloadIdle(busy chan struct{}) {
	life, after := m.backup.job.life, m.mg.cfg.Backups.OffloadAfter
	select {
	case busy <- struct{}{}:
	case <-life.Done():
		return
	}
	var err error
	if m.restsSince(after) {
		err = m.offload(life)
	}
	<-busy
	if err != nil && life.Err() == nil {
		m.log.Info("the machine stays on the host for now", "cause", err)
		waitUntil(life, time.Now().Add(min(max(after, firstBackupRetry), 10*longestBackupRetry)))
	}
}
