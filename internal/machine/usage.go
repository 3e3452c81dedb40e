package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// Usage says where a server's space is. Bases and programs are on the host's
// filesystem, and all else is in the pool.
type Usage struct {
	Host, Pool disk.Capacity
	// PoolGrows says that the pool is a file, which takes more of the host as it fills.
	PoolGrows bool
	Images    []ImageUsage
	Machines  []Footprint
	Volumes   []VolumeUsage
	// DataBytes is all that the pool holds, with each block counted once.
	DataBytes int64
	// CacheBytes is the VMs that are kept booted, for creates.
	CacheBytes int64
	// BackupBytes is what only the copies hold that the next backups are compared with.
	BackupBytes int64
	// ProgramBytes is the agents, runtimes and kernels, and the bases that Images lacks.
	ProgramBytes int64
}

// Share is the space of something that may share blocks with others.
type Share struct {
	// Bytes is all that it refers to, and OwnBytes what deleting it would free.
	Bytes, OwnBytes int64
}

// ImageUsage is the space of an image.
type ImageUsage struct {
	Name string
	// Replaced marks a base that the name no longer stands for, which machines still use.
	Replaced bool
	// TemplateBytes is its disk and memory. The two add up to Bytes.
	BaseBytes, TemplateBytes int64
	Share
}

// Footprint is the space of a machine, without its image's base.
type Footprint struct {
	Name  string
	State State
	// Each counts the blocks that those before it lack, so they add up to Bytes.
	// SnapshotBytes is saved memory, the checkpoints' too.
	DiskBytes, CheckpointBytes, SnapshotBytes int64
	Share
	Checkpoints []CheckpointUsage
}

// CheckpointUsage is the space of a checkpoint's disk and memory.
type CheckpointUsage struct {
	ID string
	Share
}

// VolumeUsage is the space of a volume.
type VolumeUsage struct {
	Name      string
	SizeBytes int64
	Share
}

// survey collects the blocks of all that is in the pool.
type survey struct {
	ctx  context.Context
	pool *disk.Pool
	// owners are what a user can delete. pieces are the same, with each checkpoint
	// apart from its machine.
	owners, pieces ledger
	err            error
}

// ledger works out what each of its entries has to itself.
type ledger struct {
	blocks []disk.Blocks
	shares []*Share
}

// enter adds blocks, whose share may be nil if nobody is to be told of it.
func (l *ledger) enter(blocks disk.Blocks, share *Share) {
	l.blocks, l.shares = append(l.blocks, blocks), append(l.shares, share)
}

func (l *ledger) settle() {
	for i, own := range disk.Exclusive(l.blocks) {
		if share := l.shares[i]; share != nil {
			share.Bytes += l.blocks[i].Bytes()
			share.OwnBytes += own
		}
	}
}

func (s *survey) blocks(area disk.Area, id string, except ...string) (b disk.Blocks) {
	if s.err = cmp.Or(s.err, s.ctx.Err()); s.err == nil {
		b, s.err = s.pool.Blocks(area, id, except...)
	}
	return b
}

// whole enters something that has no checkpoints, and returns its size.
func (s *survey) whole(c capture, share *Share) int64 {
	b := disk.Union(s.blocks(disk.Disks, c.disk), s.blocks(disk.Snapshots, c.memory.snapshot))
	s.owners.enter(b, share)
	s.pieces.enter(b, nil)
	return b.Bytes()
}

func (s *survey) machine(row store.Machine, checkpoints []store.Checkpoint, u *Footprint) {
	own := s.blocks(disk.Disks, row.Disk)
	// A run's links to the checkpoints that it shows go when those do.
	disks, memories := []disk.Blocks{own}, []disk.Blocks{s.blocks(disk.Snapshots, row.Snapshot), s.blocks(disk.Runtimes, row.Run, "views")}
	s.pieces.enter(disk.Union(own, memories[0], memories[1]), nil)
	*u = Footprint{Name: row.Name, State: State(row.State), DiskBytes: own.Bytes(), Checkpoints: make([]CheckpointUsage, len(checkpoints))}
	for i, c := range checkpoints {
		saved, memory := s.blocks(disk.Disks, c.Disk), s.blocks(disk.Snapshots, c.Snapshot)
		disks, memories = append(disks, saved), append(memories, memory)
		u.Checkpoints[i].ID = c.ID
		s.pieces.enter(disk.Union(saved, memory), &u.Checkpoints[i].Share)
	}
	allDisks := disk.Union(disks...)
	all := disk.Union(append(memories, allDisks)...)
	u.CheckpointBytes, u.SnapshotBytes = allDisks.Bytes()-u.DiskBytes, all.Bytes()-allDisks.Bytes()
	s.owners.enter(all, &u.Share)
}

// Usage measures an organization's images, machines and volumes, after collecting
// what is unused. It wakes no machine, and waits for none.
func (mg *Manager) Usage(ctx context.Context, org string) (Usage, error) {
	mg.collect()
	mg.writeBack(org)
	u, s, machines := Usage{PoolGrows: mg.cfg.Pool.Grows()}, &survey{ctx: ctx, pool: mg.cfg.Pool}, mg.rows()
	err := errors.Join(mg.surveyImages(s, org, machines, &u), mg.surveyMachines(s, org, machines, &u), mg.surveyVolumes(s, org, &u))
	if err != nil {
		return u, err
	}
	mg.surveySteps(s, org, &u)
	for _, c := range mg.boots.captures() {
		u.CacheBytes += s.whole(c, nil)
	}
	s.owners.settle()
	s.pieces.settle()
	copies, err := mg.keptCopies(ctx)
	all := []disk.Blocks{disk.Union(s.owners.blocks...)}
	for _, id := range copies {
		all = append(all, s.blocks(disk.Disks, id))
	}
	u.DataBytes = disk.Union(all...).Bytes()
	u.BackupBytes = u.DataBytes - all[0].Bytes()
	var hostErr, poolErr error
	u.Host, hostErr = disk.CapacityOf(mg.cfg.Blobs.Path(""))
	u.Pool, poolErr = mg.cfg.Pool.Capacity()
	return u, errors.Join(err, s.err, hostErr, poolErr)
}

func (mg *Manager) writeBack(org string) {
	for _, m := range keysOf(&mg.census, &mg.census.live) {
		if m.ref.Org == org && !m.stillSince(time.Now()) {
			m.writeBack()
		}
	}
}

// writeBack gets what the host has cached of disks into their files, where it can be
// measured. A machine that is busy with an operation is left alone.
func (m *machine) writeBack() {
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }() // endTurn would take this for a change
		if m.run != nil {
			m.tidy(errors.Join(m.run.overlay.Sync(), m.run.syncMountedVolumes()))
		}
	default:
	}
}

func (mg *Manager) surveyMachines(s *survey, org string, machines []store.Machine, u *Usage) error {
	u.Machines = make([]Footprint, 0, len(machines)) // the ledgers point into it
	for _, row := range machines {
		checkpoints, err := mg.cfg.Store.Read.ListCheckpoints(s.ctx, row.ID)
		if err != nil {
			return err
		}
		usage := &Footprint{}
		if row.Org == org && row.Intent != intentCreate {
			u.Machines = append(u.Machines, Footprint{})
			usage = &u.Machines[len(u.Machines)-1]
		}
		s.machine(row, checkpoints, usage)
	}
	return nil
}

func (mg *Manager) surveyVolumes(s *survey, org string, u *Usage) error {
	volumes, volumesErr := mg.Volumes(s.ctx, org)
	all, allErr := mg.cfg.Store.Read.VolumesOnNode(s.ctx, mg.node())
	if err := errors.Join(volumesErr, allErr); err != nil {
		return err
	}
	volumes = slices.DeleteFunc(volumes, func(v Volume) bool { return !slices.Contains(all, v.ID) })
	u.Volumes = make([]VolumeUsage, len(volumes))
	for i, v := range volumes {
		u.Volumes[i] = VolumeUsage{Name: v.Name, SizeBytes: v.SizeBytes}
		s.whole(capture{disk: v.ID}, &u.Volumes[i].Share)
	}
	for _, id := range all {
		if !slices.ContainsFunc(volumes, func(v Volume) bool { return v.ID == id }) {
			s.whole(capture{disk: id}, nil)
		}
	}
	return nil
}

func (mg *Manager) surveyImages(s *survey, org string, machines []store.Machine, u *Usage) error {
	sizes, err := mg.cfg.Blobs.Sizes()
	if err != nil {
		return err
	}
	images, err := mg.imageRows(s.ctx, org)
	if err != nil {
		return err
	}
	recorded, err := mg.cfg.Store.Read.ImagesOnNode(s.ctx, mg.node())
	if err != nil {
		return err
	}
	holders := map[string]int{} // of each base
	for _, row := range recorded {
		if row.Org != org {
			holders[row.Digest]++
			s.whole(captureOfImage(row), nil)
		}
	}
	images = slices.DeleteFunc(images, func(row store.Image) bool { return row.Digest == "" })
	current := len(images)
	for _, m := range machines {
		holders[m.ImageDigest]++
		if m.Org == org && !hidden(m.Name) && !slices.ContainsFunc(images, func(row store.Image) bool { return row.Digest == m.ImageDigest }) {
			images = append(images, store.Image{Name: m.Image, Digest: m.ImageDigest})
		}
	}
	for _, row := range images {
		holders[row.Digest]++
	}
	u.Images = make([]ImageUsage, len(images), len(images)+1) // the ledgers point into it
	for i, row := range images {
		usage, base := &u.Images[i], sizes[blob.Digest(row.Digest)]
		*usage = ImageUsage{Name: row.Name, Replaced: i >= current, BaseBytes: base, Share: Share{Bytes: base}}
		if holders[row.Digest] == 1 {
			usage.OwnBytes = base
		}
		usage.TemplateBytes = s.whole(captureOfImage(row), &usage.Share)
	}
	for _, row := range images {
		delete(sizes, blob.Digest(row.Digest))
	}
	// It is no program, though an image of the organization's may have its place in the list.
	builtIn, err := mg.cfg.Blobs.Lookup(parts.Interpreter)
	delete(sizes, builtIn)
	for _, size := range sizes {
		u.ProgramBytes += size
	}
	return err
}
