package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// weightLife is how long a sleeping machine's weight is trusted, since the host may move its blocks.
const weightLife = time.Hour

// weight is the space that some captures take.
type weight struct {
	blocks disk.Blocks
	// absent is the bytes of the files that only the bucket has.
	absent int64
}

func (mg *Manager) weigh(s *survey, captures ...capture) weight {
	var all []disk.Blocks
	for _, c := range captures {
		all = append(all, s.blocks(disk.Disks, c.disk), s.blocks(disk.Snapshots, c.memory.snapshot))
	}
	absent, err := mg.absentBytes(s.ctx, captures...)
	s.err = cmp.Or(s.err, err)
	return weight{blocks: disk.Union(all...), absent: absent}
}

// stillSince reports whether the machine's files have stayed as they were at a time. They
// change while it runs, in its turns, and for a while after a pause.
func (m *machine) stillSince(t time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	settled := m.turnEnded
	if m.run != nil {
		settled = settled.Add(meter.Aftermath)
	}
	return m.state() != Running && len(m.turn) == 0 && t.After(settled)
}

// weighWithCheckpoints reads the files only if they may have changed since the last survey. It
// returns the record that it went by, and needs the mu of the organization's surveyor.
func (m *machine) weighWithCheckpoints(s *survey) (store.Machine, weight) {
	began, row := time.Now(), m.record()
	if row.Intent == intentDestroy || m.stillSince(m.weighedAt) && began.Sub(m.weighedAt) < weightLife {
		return row, m.weight
	}
	checkpoints, checkpointsErr := m.mg.cfg.Store.Read.ListCheckpoints(s.ctx, row.ID)
	last, lastErr := m.mg.lastBackup(s.ctx, row.ID)
	s.err = cmp.Or(s.err, checkpointsErr, lastErr)
	captures := []capture{{disk: heldAs(row.Disk, last.Disk, last.Offloaded), memory: memory{snapshot: row.Snapshot}}}
	for _, c := range checkpoints {
		captures = append(captures, captureOf(c))
	}
	w := m.mg.weigh(s, captures...)
	if s.err == nil {
		m.weight, m.weighedAt = w, began
	}
	return row, w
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
	enter := func(subject meter.Subject, w weight) int {
		i, ok := place[subject.ID]
		if ok {
			sets[i] = disk.Union(sets[i], w.blocks)
		} else {
			i, place[subject.ID] = len(held), len(held)
			held, sets = append(held, meter.Holding{Subject: subject}), append(sets, w.blocks)
		}
		held[i].Bytes += w.absent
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
		subject := meter.Subject{Org: org, ID: "image:" + row.Name, Kind: meter.Image, Name: row.Name, Created: store.TimeOf(row.CreatedAt)}
		payFor(row.Digest, row.Base, enter(subject, mg.weigh(s, captureOfImage(row))))
	}
	for _, row := range volumes {
		if row.Node != mg.node() {
			continue
		}
		last, err := mg.lastVolumeBackup(ctx, row.ID)
		if err != nil {
			return nil, err
		}
		enter(chargedToVolume(row), mg.weigh(s, capture{disk: heldAs(row.ID, last.Disk, last.Offloaded)}))
	}
	for _, m := range mg.census.ofOrg(org) {
		if row, w := m.weighWithCheckpoints(s); row.Intent != intentDestroy {
			payFor(row.ImageDigest, row.Image, enter(chargedTo(row), w))
		}
	}
	if steps := mg.steps.captures()[org]; len(steps) > 0 {
		enter(chargedTo(store.Machine{Org: org, Name: builderPrefix}), mg.weigh(s, steps...))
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
