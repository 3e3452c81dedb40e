package machine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// BackupStatus is how a machine stands with the object store.
type BackupStatus struct {
	// Taken is the instant of the disk's last backup, or zero.
	Taken time.Time
	// Changed says that its disk, checkpoints or volumes may hold what the bucket lacks.
	Changed bool
	// Recoverable says that a backup of the database names all that the bucket has of it.
	Recoverable bool
	Offloaded   bool
	// Failure says why backups fail. Only the machine's own node knows.
	Failure string
}

// BackupStatus is nil on a server without a store, unless the machine is offloaded. It
// neither wakes the machine nor waits for it, and asks only the database.
func (mg *Manager) BackupStatus(ctx context.Context, of Info) *BackupStatus {
	if mg.backups == nil {
		return nil
	}
	s, published, err := mg.backupStatus(ctx, of)
	if err != nil {
		s.Changed, s.Failure = true, "the server could not read its record of the backup"
	}
	if !mg.backsUp() {
		if s.Failure = errStoreUnset.Error(); !s.Offloaded {
			return nil
		}
	}
	k := mg.backups.keeper.Load()
	s.Recoverable = !s.Taken.IsZero() && (k == nil || (*k).Covers(published))
	return &s
}

func (mg *Manager) backupStatus(ctx context.Context, of Info) (s BackupStatus, published time.Time, _ error) {
	read := mg.cfg.Store.Read
	// This comes first, or a backup that ends meanwhile would vouch for the one before it.
	m, elsewhere := mg.find(of.Ref())
	var changedSince func(store.MachineBackup) bool
	if elsewhere == nil {
		changedSince = m.judgeChanges()
	}
	last, lastErr := mg.lastBackup(ctx, of.ID)
	unstored, countErr := read.CountUnarchivedCheckpoints(ctx, of.ID)
	stored, storedErr := archived(ctx, read, diskFile(last.Disk))
	if err := errors.Join(lastErr, countErr, storedErr); err != nil {
		return s, published, err
	}
	s, published = BackupStatus{Taken: store.TimeOf(last.TakenAt), Offloaded: last.Offloaded, Changed: unstored > 0}, store.TimeOf(last.PublishedAt)
	hear := func(j *backupJob) {
		failure, at := j.status()
		s.Failure, published = cmp.Or(s.Failure, failure), latest(published, at)
	}
	if stored.Damaged {
		s.Failure = "the backup of its disk is damaged; run: roost backup verify"
	}
	if elsewhere != nil {
		row, err := read.GetMachine(ctx, of.ID)
		s.Changed = s.Changed || !last.Offloaded && (of.State.live() || last.Version != restingVersion(row))
		return s, published, unlessNotFound(err)
	}
	hear(m.backup.job)
	s.Changed = s.Changed || changedSince(last)
	for _, a := range of.Volumes {
		volume, err := mg.lastVolumeBackup(ctx, a.ID)
		if err != nil {
			return s, published, err
		}
		s.Changed, published = s.Changed || mg.volumeChanged(volume), latest(published, store.TimeOf(volume.PublishedAt))
		hear(mg.volumeJob(a.ID))
	}
	return s, published, nil
}

// judgeChanges returns what tells whether the disk, as it is now, has changed since a backup.
// It needs no turn.
func (m *machine) judgeChanges() func(store.MachineBackup) bool {
	m.mu.Lock()
	row, r, seen := m.row, m.run, m.backup.seen
	m.mu.Unlock()
	return func(last store.MachineBackup) bool {
		switch {
		case r == nil:
			return !last.Offloaded && last.Version != restingVersion(row)
		case State(row.State) == Paused && seen.at > row.LastPausedAt:
			return false
		default:
			return seen.activity != r.activity()
		}
	}
}

// BackUp waits for a backup of a machine as it is, with its checkpoints and volumes. It
// does not wake the machine.
func (mg *Manager) BackUp(ctx context.Context, ref Ref) (Info, error) {
	return mg.withBucket(ctx, ref, func(m *machine, ctx context.Context) error { return m.backUpNow(ctx, andVolumes) })
}

func (m *machine) backUpNow(ctx context.Context, d depth) error {
	return m.backup.job.now(ctx, func(ctx context.Context) error {
		_, err := m.backUp(ctx, d, m.inTurn)
		return err
	})
}

// withBucket runs f, which goes on if the caller leaves, and then waits for the keeper.
func (mg *Manager) withBucket(ctx context.Context, ref Ref, f func(*machine, context.Context) error) (Info, error) {
	m, err := mg.find(ref)
	if err != nil {
		return Info{}, err
	} else if !mg.backsUp() {
		return Info{}, errNoObjectStore
	}
	life := m.backup.job.life
	if err := mg.detached(func() error { return f(m, life) })(ctx); life.Err() != nil && mg.closing.Err() == nil {
		return Info{}, notFound(ref)
	} else if err != nil {
		return Info{}, err
	}
	info := m.info()
	k := mg.backups.keeper.Load()
	if k == nil {
		return info, nil
	}
	_, published, err := mg.backupStatus(ctx, info)
	if err == nil {
		err = (*k).Await(ctx, published)
	}
	return info, err
}
