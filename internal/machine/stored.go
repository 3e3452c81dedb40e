package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// surveyRest is how many times as long as a survey took the next one waits, at least.
const surveyRest = 20

// surveyor measures one organization's space, one survey at a time.
type surveyor struct {
	mu    sync.Mutex
	began time.Time // the latest that succeeded
	// settled says that it came after a writeback.
	settled bool
	took    time.Duration
}

func (mg *Manager) surveyorOf(org string) *surveyor {
	s, _ := mg.limits.surveyors.LoadOrStore(org, &surveyor{})
	return s.(*surveyor)
}

// measure tells the meter what an organization stores. Callers at the same time share
// a survey. With settle, it takes in the writes and deletions that the host has cached.
func (mg *Manager) measure(ctx context.Context, org string, settle bool) error {
	asked, s := time.Now(), mg.surveyorOf(org)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.began.After(asked) && (s.settled || !settle) {
		return nil
	}
	began := time.Now()
	if settle {
		mg.writeBack(org)
	}
	holdings := func() ([]meter.Holding, error) { return mg.holdings(ctx, org) }
	err := mg.cfg.Meter.Survey(org, holdings)
	if err == nil && mg.cfg.Meter.Standing(org).DiskFull && mg.yieldSteps(ctx, org) {
		err = mg.cfg.Meter.Survey(org, holdings)
	}
	if err == nil {
		s.began, s.settled, s.took = began, settle, time.Since(began)
	}
	return err
}

func (mg *Manager) watchStorage() {
	failedAt := map[string]time.Time{}
	mg.every(time.Second, func() {
		for _, org := range mg.cfg.Meter.Orgs() {
			s := mg.surveyorOf(org)
			s.mu.Lock()
			due := time.Since(s.began) >= max(mg.cfg.Meter.SurveyInterval(org), surveyRest*s.took)
			s.mu.Unlock()
			if !due || time.Since(failedAt[org]) < time.Minute {
				continue
			}
			if err := mg.measure(mg.closing, org, false); err != nil && mg.closing.Err() == nil {
				mg.cfg.Log.Error("cannot measure what is stored", "org", org, "error", err)
				failedAt[org] = time.Now()
			}
		}
	})
}

// holdings divides an organization's space among its machines, volumes and images.
// The working files of runtimes and the built-in images are the server's.
func (mg *Manager) holdings(ctx context.Context, org string) ([]meter.Holding, error) {
	read, s := mg.cfg.Store.Read, &survey{ctx: ctx, pool: mg.cfg.Pool}
	var (
		held  []meter.Holding
		sets  []disk.Blocks
		place = map[string]int{} // in both, by id
		bases = map[string]int{} // the place that pays for each
	)
	enter := func(subject meter.Subject, captures ...capture) int {
		i, ok := place[subject.ID]
		if !ok {
			i, place[subject.ID] = len(held), len(held)
			held, sets = append(held, meter.Holding{Subject: subject}), append(sets, disk.Blocks{})
		}
		all := []disk.Blocks{sets[i]}
		for _, c := range captures {
			all = append(all, s.blocks(disk.Disks, c.disk), s.blocks(disk.Snapshots, c.memory.snapshot))
		}
		absent, err := mg.absentBytes(ctx, captures...)
		sets[i], held[i].Bytes, s.err = disk.Union(all...), held[i].Bytes+absent, cmp.Or(s.err, err)
		return i
	}
	images, imagesErr := read.ListImages(ctx, org)
	volumes, volumesErr := read.ListVolumes(ctx, org)
	if err := errors.Join(imagesErr, volumesErr); err != nil {
		return nil, err
	}
	free := slices.DeleteFunc(slices.Clone(builtIns), func(name string) bool {
		return slices.ContainsFunc(images, func(own store.Image) bool { return own.Name == name })
	})
	payFor := func(digest, name string, i int) {
		if _, ok := bases[digest]; slices.Contains(free, name) {
			bases[digest] = -1
		} else if !ok {
			bases[digest] = i
		}
	}
	for _, name := range builtIns {
		digest, err := mg.cfg.Blobs.Lookup(parts.Image(name))
		if err != nil {
			return nil, err
		}
		bases[string(digest)] = -1
	}
	for _, row := range images {
		if row.Node != mg.node() { // its own node reports it
			bases[row.Digest] = -1
			continue
		}
		subject := meter.Subject{Org: org, ID: "image:" + row.Name, Kind: meter.Image, Name: row.Name, Created: timeOf(row.CreatedAt)}
		payFor(row.Digest, row.Base, enter(subject, captureOfImage(row)))
	}
	for _, row := range volumes {
		if row.Node != mg.node() {
			continue
		}
		last, err := mg.lastVolumeBackup(ctx, row.ID)
		if err != nil {
			return nil, err
		}
		enter(chargedToVolume(row), capture{disk: heldAs(row.ID, last.Disk, last.Offloaded)})
	}
	for _, row := range mg.rowsOf(org) {
		checkpoints, err := read.ListCheckpoints(ctx, row.ID)
		if err != nil {
			return nil, err
		}
		last, err := mg.lastBackup(ctx, row.ID)
		if err != nil {
			return nil, err
		}
		captures := []capture{{disk: heldAs(row.Disk, last.Disk, last.Offloaded), memory: memory{snapshot: row.Snapshot}}}
		for _, c := range checkpoints {
			captures = append(captures, captureOf(c))
		}
		payFor(row.ImageDigest, row.Image, enter(chargedTo(row), captures...))
	}
	if steps := mg.steps.captures()[org]; len(steps) > 0 {
		enter(chargedTo(store.Machine{Org: org, Name: builderPrefix}), steps...)
	}
	sizes, err := mg.cfg.Blobs.Sizes()
	for i, share := range disk.Shares(sets) {
		held[i].Bytes += share
	}
	for digest, i := range bases {
		if i >= 0 {
			held[i].Bytes += sizes[blob.Digest(digest)]
		}
	}
	return held, errors.Join(err, s.err)
}

// heldAs returns the disk that stands for a machine's or a volume's own. An offloaded one
// counts, or offloading would be a way round the limit.
func heldAs(own, copyID string, offloaded bool) string {
	if offloaded {
		return copyID
	}
	return own
}

// rowsOf leaves out the machines that are being destroyed.
func (mg *Manager) rowsOf(org string) (rows []store.Machine) {
	for _, m := range mg.all() {
		m.mu.Lock()
		if m.ref.Org == org && m.row.Intent != intentDestroy {
			rows = append(rows, m.row)
		}
		m.mu.Unlock()
	}
	return rows
}

// claimDisk admits something that stores about so many more bytes, within the
// organization's limit. Only a refusal waits for a survey, which finds what has just
// been deleted.
func (mg *Manager) claimDisk(ctx context.Context, org, verb string, bytes int64) (done func(), err error) {
	if done, err = mg.cfg.Meter.ClaimDisk(org, verb, bytes); err == nil {
		return done, nil
	}
	if err := mg.measure(ctx, org, true); err != nil {
		return nil, err
	}
	if done, err = mg.cfg.Meter.ClaimDisk(org, verb, bytes); err != nil && mg.yieldSteps(ctx, org) {
		return mg.claimDisk(ctx, org, verb, bytes)
	}
	return done, mg.cfg.Meter.Refused(org, err)
}

// needDisk is claimDisk for something whose size nobody knows beforehand.
func (mg *Manager) needDisk(ctx context.Context, org, verb string) error {
	done, err := mg.claimDisk(ctx, org, verb, 0)
	if err == nil {
		done()
	}
	return err
}

// AdmitImage refuses an image before its layers are fetched, if the organization is already at
// its disk limit. AddImage decides in the end.
func (mg *Manager) AdmitImage(ctx context.Context, org string) error {
	return mg.needDisk(ctx, org, "add an image")
}

// claimStorage is claimSpace for a copy of the machine that is kept, and so must also
// fit its organization's limit.
func (m *machine) claimStorage(ctx context.Context, verb string, memoryBytes int64) (release func(), err error) {
	var held int64
	if memoryBytes > 0 {
		held, _ = m.run.spec.Cgroup.MemoryHeld() // fails only for a runtime that has ended
	}
	done, err := m.mg.claimDisk(ctx, m.ref.Org, verb, held)
	if err != nil {
		return nil, err
	}
	freePool, err := m.mg.claimSpace(ctx, verb, lowSpace, memoryBytes)
	if err != nil {
		done()
		return nil, err
	}
	return func() { freePool(); done() }, nil
}
