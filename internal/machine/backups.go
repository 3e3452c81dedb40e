package machine

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

// damageInterval is how soon a node hears of damage that another has found.
const damageInterval = 15 * time.Second

var errNoObjectStore = fault.New(fault.Conflict, "this server keeps no backups; start it with --object-store URL")

// BackupConfig is a Manager's part of the object store.
type BackupConfig struct {
	// Archive is nil without a store. It fails for as long as the bucket has not been reached.
	Archive func(context.Context) (*archive.Archive, error)
	// Interval is how often machines that run are backed up, and OffloadAfter how long one
	// without a runtime stays on the host. Zero means never.
	Interval, OffloadAfter time.Duration
}

// Keeper backs up the database, without which a recovery finds no other backup. Its
// methods' times are those of commits.
type Keeper interface {
	// Published says that the database has come to name a new backup. It must not block.
	Published()
	// Covers reports whether a backup of the database has all that was committed by then.
	Covers(time.Time) bool
	// Await returns once Covers is true, or says why it cannot be.
	Await(context.Context, time.Time) error
}

// SetKeeper has k told of each backup, and asked about them.
func (mg *Manager) SetKeeper(k Keeper) {
	if mg.backups != nil {
		mg.backups.keeper.Store(&k)
	}
}

// backups is a Manager's state of them. It is nil on a server that has never had a store.
type backups struct {
	keeper      atomic.Pointer[Keeper]
	quick, long chan struct{}
	fetches     singleflight.Group
	// pins has a func(error) for each copy on its way out, which gives it up if its disk is in use.
	pins sync.Map

	mu sync.Mutex // no other lock is taken under it
	// jobs has those of volumes by their ids, and of images by their Refs.
	jobs map[any]*backupJob
	// sending has a channel for each file on its way out, which is closed when that ends.
	sending map[file]chan struct{}
}

func (mg *Manager) loadBackups(ctx context.Context) error {
	if mg.cfg.Backups.Archive == nil {
		if _, err := mg.cfg.Store.Read.GetBucket(ctx); err != nil {
			return unlessNotFound(err)
		}
	}
	mg.backups = &backups{
		quick: make(chan struct{}, quickBackups), long: make(chan struct{}, longBackups),
		jobs: map[any]*backupJob{}, sending: map[file]chan struct{}{},
	}
	return nil
}

func unlessNotFound(err error) error {
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

func (mg *Manager) backsUp() bool { return mg.cfg.Backups.Archive != nil }

func (mg *Manager) startBackups() {
	if !mg.backsUp() {
		return
	}
	mg.Watch(mg.backUpAfter)
	mg.spawn(mg.watchDamage)
	mg.spawn(mg.CatchUp)
	if interval := mg.cfg.Backups.Interval; interval > 0 {
		mg.spawn(func() { mg.every(interval, func() { mg.nudgeAll(State.live) }) })
	}
	if mg.cfg.Backups.OffloadAfter > 0 {
		mg.spawn(mg.watchOffloads)
	}
}

func (mg *Manager) backUpAfter(c Change) {
	if !c.Created && (c.Before.State == c.After.State || c.After.State == Running) {
		return
	}
	if m, err := mg.find(c.After.Ref()); err == nil {
		m.backup.job.nudge()
	}
	if !c.After.State.live() { // it may have let go of some
		for _, a := range c.Before.Volumes {
			mg.volumeJob(a.ID).nudge()
		}
	}
}

// CatchUp has all of this node's machines, volumes and images backed up that need it. It
// does not wait for them.
func (mg *Manager) CatchUp() { mg.nudgeAll(func(State) bool { return true }) }

func (mg *Manager) nudgeAll(wanted func(State) bool) {
	for _, m := range mg.all() {
		if wanted(State(m.record().State)) {
			m.backup.job.nudge()
		}
	}
	volumes, volumesErr := mg.cfg.Store.Read.VolumesOnNode(mg.closing, mg.node())
	for _, id := range volumes {
		mg.volumeJob(id).nudge()
	}
	images, imagesErr := mg.cfg.Store.Read.ImagesOnNode(mg.closing, mg.node())
	for _, row := range images {
		mg.imageJob(row).nudge()
	}
	if err := errors.Join(volumesErr, imagesErr); err != nil && mg.closing.Err() == nil {
		mg.cfg.Log.Error("cannot list what to back up", "error", err)
	}
}

func (mg *Manager) watchDamage() {
	var known []string
	mg.every(damageInterval, func() {
		damaged, err := mg.cfg.Store.Read.DamagedFiles(mg.closing)
		if err != nil {
			return // the next look tries again
		}
		if slices.ContainsFunc(damaged, func(id string) bool {
			_, seen := slices.BinarySearch(known, id)
			return !seen
		}) {
			mg.CatchUp()
		}
		slices.Sort(damaged)
		known = damaged
	})
}

// sharedJob returns the job of a volume or an image, which it makes if need be.
func (mg *Manager) sharedJob(key any, work func(context.Context, *backupJob) error, report func(error, string)) *backupJob {
	b := mg.backups
	if b == nil {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	j := b.jobs[key]
	if j == nil {
		j = mg.newBackupJob(func(ctx context.Context) error { return work(ctx, j) }, report)
		b.jobs[key] = j
	}
	return j
}

func (mg *Manager) endJob(key any) {
	if b := mg.backups; b != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if j := b.jobs[key]; j != nil {
			j.end()
			delete(b.jobs, key)
		}
	}
}

// reportBackup tells of the failed backup of a volume or an image.
func (mg *Manager) reportBackup(kind string, ref Ref, cause error, failure string) {
	message := "the " + kind + " " + ref.Name + " is not backed up for now, and the server keeps trying: " + failure
	mg.cfg.Log.Warn(message, "cause", cause)
	mg.cfg.Journal.Emit(journal.Event{Org: ref.Org, Type: "backup.failed", Message: message, Detail: journal.Detail{kind: ref.Name}})
}

// keptCopies returns the ids of the copies of all the last backups.
func (mg *Manager) keptCopies(ctx context.Context) ([]string, error) { return mg.listCopies(ctx, true) }

// listCopies can leave out those of offloaded disks, which the host has only if they have
// just been fetched, or are damaged in the bucket.
func (mg *Manager) listCopies(ctx context.Context, offloadedToo bool) (ids []string, _ error) {
	if mg.backups == nil {
		return nil, nil
	}
	machines, machinesErr := mg.cfg.Store.Read.MachineBackupsOnNode(ctx, mg.node())
	for _, b := range machines {
		if offloadedToo || !b.Offloaded {
			ids = append(ids, b.Disk)
		}
	}
	volumes, volumesErr := mg.cfg.Store.Read.VolumeBackupsOnNode(ctx, mg.node())
	for _, b := range volumes {
		if offloadedToo || !b.Offloaded {
			ids = append(ids, b.Disk)
		}
	}
	return ids, errors.Join(machinesErr, volumesErr)
}

func (mg *Manager) poolShort(ctx context.Context) bool {
	free, err := mg.cfg.Pool.MakeRoom(ctx, lowSpace)
	return err == nil && free < lowSpace
}

// shedCopies gives up the copies that the next backups are compared with, since they hold what
// guests have since overwritten. That costs those backups a read of the whole disk. Where space
// is critical, the backups in progress of disks in use go too.
func (mg *Manager) shedCopies(ctx context.Context) {
	if mg.backups == nil || !mg.poolShort(ctx) {
		return
	}
	ids, err := mg.listCopies(ctx, false)
	for _, id := range ids {
		err = errors.Join(err, mg.cfg.Pool.Remove(disk.Disks, id))
	}
	if err != nil && ctx.Err() == nil {
		mg.cfg.Log.Error("cannot give up the copies for backups", "error", err)
	}
	time.Sleep(shedPause)
	if short := mg.needSpace(ctx, "back up a disk in use", criticalSpace); fault.KindOf(short) == fault.NoSpace {
		for _, giveUp := range mg.backups.pins.Range {
			giveUp.(func(error))(short)
		}
		time.Sleep(shedPause)
	}
}
