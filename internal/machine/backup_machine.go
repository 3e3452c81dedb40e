package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

const eventBackupFailed = "backup_failed"

// machineBackup is a machine's part in backups. The database has the rest.
type machineBackup struct {
	// job is nil for a builder, and on a server that has never had a store.
	job *backupJob
	// showing is set while views that have been fetched wait for the turn.
	showing atomic.Bool

	// These need the machine's mu. seen is the latest look that the backup has caught up with.
	seen look
	// neededAt is when an operation last asked for its files, and dropped says that they
	// have left the host since.
	neededAt time.Time
	dropped  bool
}

// look is the outward state of a disk in use at one time.
type look struct {
	at       int64
	activity string
}

// depth says how much a backup takes.
type depth int

const (
	// inPassing leaves the volumes to their own jobs.
	inPassing depth = iota
	andVolumes
	// whole takes a hibernation too, and relies on no sign that a disk is unchanged.
	whole
)

// turnTaker runs f in a machine's turn.
type turnTaker func(ctx context.Context, f func(context.Context) error) error

// instant is what a backup takes of a machine in its turn.
type instant struct {
	row         store.Machine
	checkpoints []store.Checkpoint
	look        look
	// last is the backup before. The disk of next is a new copy, or empty if last will do.
	last, next store.MachineBackup
	// repair says that last is damaged.
	repair bool
}

func (m *machine) newBackupJob() *backupJob {
	if m.mg.backups == nil || hidden(m.ref.Name) {
		return nil
	}
	return m.mg.newBackupJob(func(ctx context.Context) error {
		_, err := m.backUp(ctx, inPassing, m.inTurn)
		return err
	}, func(cause error, failure string) {
		m.inBackground("report a backup", func(ctx context.Context) error {
			m.event(ctx, eventBackupFailed, cause, "the machine is not backed up for now, and the server keeps trying: "+failure)
			return nil
		})
	})
}

// lastBackup returns the zero record for a machine that has none.
func (mg *Manager) lastBackup(ctx context.Context, machineID string) (store.MachineBackup, error) {
	if mg.backups == nil {
		return store.MachineBackup{}, nil
	}
	last, err := mg.cfg.Store.Read.GetMachineBackup(ctx, machineID)
	return last, unlessNotFound(err)
}

// restingVersion names the state of a disk that has no run. As long as a checkpoint holds
// all that is on it, that stays the same through sleeps and wakes.
func restingVersion(row store.Machine) string {
	if row.SavedStamp == stampDetached {
		return savedVersion(row)
	}
	return fmt.Sprintf("%s left at %d, %d", row.Disk, row.LastRunningAt, row.LastPausedAt)
}

func savedVersion(row store.Machine) string {
	return fmt.Sprintf("%s at checkpoint %d", row.Disk, row.Checkpoints+row.AutoCheckpoints)
}

// diskVersion names the state of the synced disk.
func (m *machine) diskVersion(ctx context.Context) string {
	if m.run == nil {
		return restingVersion(m.row)
	}
	switch stamp := m.run.stamp(ctx); stamp {
	case stampUnknown:
		return newID()
	case m.row.SavedStamp:
		return savedVersion(m.row)
	default:
		return fmt.Sprintf("%s at byte %d", m.row.Run, stamp)
	}
}

// activity changes when the guest writes, or at the latest when the host has the write. It
// needs no turn.
func (r *run) activity() string { return fmt.Sprint(r.name, r.written(), fileVersion(r.spec.Disk)) }

// backUp brings the machine's backup up to date. It needs the job to itself, and holds the
// turn only while nothing crosses the network.
func (m *machine) backUp(ctx context.Context, d depth, inTurn turnTaker) (at instant, err error) {
	m.syncGuest(ctx)
	err = inTurn(ctx, func(ctx context.Context) (err error) {
		at, err = m.takeInstant(ctx, d)
		return err
	})
	if err != nil || at.row.ID == "" {
		return at, err
	}
	for _, a := range attachmentsOf(at.row) {
		m.mg.volumeJob(a.ID).nudge()
	}
	if err := m.storeDisk(ctx, at, d, inTurn); err != nil {
		return at, errors.Join(err, m.mg.cfg.Pool.Remove(disk.Disks, at.next.Disk))
	}
	m.mu.Lock()
	m.backup.seen = at.look
	m.mu.Unlock()
	// The newest is the most wanted, and the most like the disk.
	for _, c := range slices.Backward(at.checkpoints) {
		relatives := append(neighbours(at.checkpoints, c), cmp.Or(at.next.Disk, at.last.Disk))
		if err := m.backup.job.store(ctx, captureOf(c).files(), relatives); err != nil {
			return at, err
		}
	}
	if d == andVolumes {
		err = m.mg.storeVolumes(ctx, at.row, false)
	}
	return at, err
}

// syncGuest has a VM that runs write out its cache. One that does not is backed up as a
// power cut would leave it.
func (m *machine) syncGuest(ctx context.Context) {
	m.mu.Lock()
	r, l, awake := m.run, m.link, m.admitting
	m.mu.Unlock()
	if !awake || r == nil || l == nil || !r.boundary.Virtual {
		return
	}
	if err := call(ctx, partingTimeout, l.agent.Sync); err != nil && ctx.Err() == nil && m.info().State == Running {
		m.log.Warn("the guest did not sync, so its backup may lack its latest writes", "cause", err)
	}
}

// takeInstant neither pauses the guest nor freezes its disk, so nothing in it can tell.
// It returns the zero value for a machine that is being destroyed.
func (m *machine) takeInstant(ctx context.Context, d depth) (at instant, err error) {
	mg, row := m.mg, m.row
	if !isSettled(row) {
		return at, nil
	}
	at = instant{row: row, look: look{at: time.Now().UnixMilli()}}
	if at.checkpoints, err = mg.cfg.Store.Read.ListCheckpoints(ctx, row.ID); err != nil {
		return at, err
	}
	if at.last, err = mg.lastBackup(ctx, row.ID); err != nil || at.last.Offloaded {
		return at, err
	}
	stored, err := archived(ctx, mg.cfg.Store.Read, diskFile(at.last.Disk))
	if err != nil {
		return at, err
	}
	if r := m.run; r != nil {
		if err := errors.Join(r.overlay.Sync(), r.syncMountedVolumes()); err != nil {
			return at, err
		}
		at.look.activity = r.activity()
	}
	version := m.diskVersion(ctx)
	if at.repair = stored.Damaged; version == at.last.Version && !at.repair && d != whole {
		return at, nil
	}
	if err := mg.roomForCopy(ctx, m.state() == Running); err != nil {
		return at, err
	}
	at.next = store.MachineBackup{
		Machine: row.ID, Disk: copyPrefix + newID(), Version: version, TakenAt: at.look.at,
		DiskBytes: row.DiskBytes, Source: row.Source, Head: row.Head, Branch: row.Branch,
		Position: row.Checkpoints + row.AutoCheckpoints, WakeAt: row.WakeAt,
	}
	if d == whole || at.last.Snapshot == row.Snapshot {
		at.next.Snapshot = row.Snapshot
	}
	return at, mg.cfg.Pool.CloneDisk(row.Disk, at.next.Disk)
}

// roomForCopy asks little for a disk at rest, since to offload it is a way to make room.
func (mg *Manager) roomForCopy(ctx context.Context, inUse bool) error {
	if inUse {
		return mg.needSpace(ctx, "back up a disk in use", criticalSpace)
	}
	return mg.needSpace(ctx, "back up", restoreSpace)
}

// storeDisk publishes the instant's copy, after all that it cannot do without.
func (m *machine) storeDisk(ctx context.Context, at instant, d depth, inTurn turnTaker) error {
	mg, job, files := m.mg, m.backup.job, []file{blobFile(at.row.ImageDigest)}
	if d == whole {
		// While the record names the snapshot, its locks keep the volumes as they are now.
		if err := mg.storeVolumes(ctx, at.row, true); err != nil {
			return err
		}
	}
	if d == whole || at.last.Snapshot == at.row.Snapshot {
		files = append(files, hibernationOf(at.row).files()...)
	}
	if at.last.Offloaded { // the host may have kept a sound copy of a damaged backup
		files = append(files, diskFile(at.last.Disk))
	}
	if err := job.store(ctx, files, nil); err != nil || at.next.Disk == "" {
		return err
	}
	publish := func(record func(context.Context, *store.Queries) error) error {
		return inTurn(ctx, func(ctx context.Context) error {
			return job.replaceCopy(ctx, at.last.Disk, record, func(ctx context.Context, q *store.Queries) error {
				at.next.PublishedAt = time.Now().UnixMilli()
				return q.PutMachineBackup(ctx, store.PutMachineBackupParams(at.next))
			})
		})
	}
	running := func() bool { return m.info().State == Running }
	return mg.sendCopy(ctx, at.next.Disk, m.relatives(ctx, at), running, at.repair, publish)
}

// relatives lists the disks that a machine's own may share blocks with. One that cannot be
// looked up only makes the backup read more.
func (m *machine) relatives(ctx context.Context, at instant) []string {
	read, row, disks := m.mg.cfg.Store.Read, at.row, []string{at.last.Disk}
	for i, c := range at.checkpoints {
		if c.ID == row.Head || c.ID == row.Source || i >= len(at.checkpoints)-2 {
			disks = append(disks, c.Disk)
		}
	}
	if at.last.Disk != "" && m.mg.onHost(diskFile(at.last.Disk)) {
		return disks
	}
	parent, _ := read.GetMachineBackup(ctx, row.ParentID)
	point, _ := read.GetCheckpoint(ctx, store.GetCheckpointParams{Machine: row.ParentID, ID: row.ForkPoint})
	template, _ := read.GetImage(ctx, store.GetImageParams{Org: row.Org, Name: row.Image})
	return append(disks, parent.Disk, point.Disk, template.Disk)
}

// neighbours returns the disks of the checkpoints that are next to c, in the tree or in time.
func neighbours(all []store.Checkpoint, c store.Checkpoint) (disks []string) {
	place := slices.Index(all, c)
	for i, other := range all {
		if other.ID == c.Parent || other.Parent == c.ID || i == place-1 || i == place+1 {
			disks = append(disks, other.Disk)
		}
	}
	return disks
}
