package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// clockTick is longer than the steps of the clock that files' times are taken from.
const clockTick = 25 * time.Millisecond

// fileVersion changes when a file is written, unless that is within a tick of the write before.
func fileVersion(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.ModTime().UnixNano(), info.Size())
}

// steadyVersion is a fileVersion that any later write changes. It is empty for a file that
// is being written.
func steadyVersion(path string) string {
	version := fileVersion(path)
	if time.Sleep(clockTick); fileVersion(path) != version {
		return ""
	}
	return version
}

func (mg *Manager) volumeJob(id string) *backupJob {
	return mg.sharedJob(id, func(ctx context.Context, j *backupJob) error {
		return mg.backUpVolume(ctx, j, id, false)
	}, func(cause error, failure string) {
		if row, err := mg.findVolumeByID(mg.closing, id); err == nil {
			mg.reportBackup("volume", Ref{Org: row.Org, Name: row.Name}, cause, failure)
		}
	})
}

// lastVolumeBackup returns the zero record for a volume that has none.
func (mg *Manager) lastVolumeBackup(ctx context.Context, id string) (store.VolumeBackup, error) {
	if mg.backups == nil {
		return store.VolumeBackup{}, nil
	}
	last, err := mg.cfg.Store.Read.GetVolumeBackup(ctx, id)
	return last, unlessNotFound(err)
}

func (mg *Manager) volumeChanged(last store.VolumeBackup) bool {
	return !last.Offloaded && (last.Version == "" || last.Version != fileVersion(mg.cfg.Pool.Path(disk.Disks, last.Volume)))
}

func (mg *Manager) hasRunningWriter(id string) bool {
	return slices.ContainsFunc(keysOf(&mg.census, &mg.census.withVolumes), func(m *machine) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return m.state() == Running && m.placeOf(id) >= 0
	})
}

// storeVolumes waits for backups of all that a machine holds.
func (mg *Manager) storeVolumes(ctx context.Context, row store.Machine, always bool) error {
	for _, a := range attachmentsOf(row) {
		if err := mg.storeVolume(ctx, a.ID, always); err != nil {
			return err
		}
	}
	return nil
}

// storeVolume waits for a volume's backup. With always, it takes one even if the volume
// seems unchanged.
func (mg *Manager) storeVolume(ctx context.Context, id string, always bool) error {
	j := mg.volumeJob(id)
	return j.now(ctx, func(ctx context.Context) error { return mg.backUpVolume(ctx, j, id, always) })
}

// backUpVolume needs no turn. It takes the volume as a power cut would leave it, and the
// job of the machine that writes to it syncs it first.
func (mg *Manager) backUpVolume(ctx context.Context, j *backupJob, id string, always bool) (err error) {
	pool := mg.cfg.Pool
	volume, err := mg.findVolumeByID(ctx, id)
	if fault.KindOf(err) == fault.NotFound || err == nil && volume.Node != mg.node() {
		mg.endJob(id)
		return nil
	} else if err != nil {
		return err
	}
	last, err := mg.lastVolumeBackup(ctx, id)
	if err != nil || last.Offloaded {
		return err
	}
	stored, err := archived(ctx, mg.cfg.Store.Read, diskFile(last.Disk))
	if err != nil || !always && !stored.Damaged && !mg.volumeChanged(last) {
		return err
	}
	next := store.VolumeBackup{Volume: id, Disk: copyPrefix + newID(), Version: steadyVersion(pool.Path(disk.Disks, id)), TakenAt: time.Now().UnixMilli()}
	inUse := func() bool { return !always && mg.hasRunningWriter(id) }
	if err := mg.roomForCopy(ctx, inUse()); err != nil {
		return err
	}
	if err := pool.CloneDisk(id, next.Disk); err != nil {
		return err
	}
	defer func() {
		// A deletion may have come just after the commit, and missed the copy.
		if err != nil || j.life.Err() != nil && !mg.named(context.WithoutCancel(ctx), diskFile(next.Disk)) {
			err = errors.Join(err, pool.Remove(disk.Disks, next.Disk))
		}
	}()
	// Without its source, a clone's first backup only reads more.
	source, _ := mg.findVolume(ctx, Ref{Org: volume.Org, Name: volume.ClonedFrom})
	ofSource, _ := mg.lastVolumeBackup(ctx, source.ID)
	return mg.sendCopy(ctx, next.Disk, []string{last.Disk, ofSource.Disk}, inUse, stored.Damaged, func(record func(context.Context, *store.Queries) error) error {
		return j.replaceCopy(ctx, last.Disk, record, func(ctx context.Context, q *store.Queries) error {
			next.PublishedAt = time.Now().UnixMilli()
			return q.PutVolumeBackup(ctx, store.PutVolumeBackupParams(next))
		})
	})
}

// fetchVolume returns once the host has the volume's disk. Callers at the same time share
// one fetch, and nobody has an offloaded volume open.
func (mg *Manager) fetchVolume(id string) error {
	_, err, _ := mg.backups.fetches.Do(id, func() (any, error) {
		pool, j := mg.cfg.Pool, mg.volumeJob(id)
		return nil, j.exclusively(j.life, func(ctx context.Context) error {
			last, err := mg.lastVolumeBackup(ctx, id)
			if err != nil || !last.Offloaded {
				return err
			}
			// A move and a failover say offloaded too, and only the new node may act on that.
			if volume, err := mg.findVolumeByID(ctx, id); err != nil || volume.Node != mg.node() {
				return cmp.Or(err, mg.checkOwn(volume))
			}
			if err := mg.fetch(ctx, diskFile(last.Disk), nil); err != nil {
				return err
			}
			if err = mg.putBack(last.Disk, id); err == nil {
				last.Offloaded, last.Version = false, steadyVersion(pool.Path(disk.Disks, id))
				steady := context.WithoutCancel(ctx)
				err = mg.cfg.Store.Write(steady, func(q *store.Queries) error { return q.PutVolumeBackup(steady, store.PutVolumeBackupParams(last)) })
			}
			if err != nil {
				return errors.Join(err, pool.Remove(disk.Disks, id))
			}
			return nil
		})
	})
	return err
}

// awaitVolume is fetchVolume for a caller who has no turn.
func (mg *Manager) awaitVolume(ctx context.Context, id string) error {
	if last, err := mg.lastVolumeBackup(ctx, id); err != nil || !last.Offloaded {
		return err
	}
	return mg.detached(func() error { return mg.fetchVolume(id) })(ctx)
}

// awaitMounts fetches the volumes of a machine that is about to be made. takeVolumes
// reports one that it cannot have.
func (mg *Manager) awaitMounts(ctx context.Context, org string, mounts []Mount) error {
	if mg.backups == nil {
		return nil
	}
	for _, mount := range mounts {
		if volume, err := mg.findVolume(ctx, Ref{Org: org, Name: mount.Volume}); err == nil && volume.Node == mg.node() {
			if err := mg.awaitVolume(ctx, volume.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

// dropVolume removes the files of a volume that has been deleted, or is another node's now.
// copyID is that of its last backup.
func (mg *Manager) dropVolume(id, copyID string) error {
	mg.endJob(id)
	return errors.Join(mg.cfg.Pool.Remove(disk.Disks, id), mg.cfg.Pool.Remove(disk.Disks, copyID))
}

// checkOwn refuses a volume that another node has.
func (mg *Manager) checkOwn(volume store.Volume) error {
	if volume.Node != mg.node() {
		return fault.New(fault.Conflict, "volume %q is on the node %s, and only machines there can use it", volume.Name, volume.Node)
	}
	return nil
}
