package machine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
)

// maxCachedBoots bounds the space that the cache takes. Further shapes boot afresh.
const maxCachedBoots = 8

// cachedBootLife is how long one is kept that no create asks for.
const cachedBootLife = 24 * time.Hour

// shape is all that a snapshot fixes, apart from the agent and the runtime, which
// do not change while a server runs.
type shape struct {
	isolation, image, config      string
	cpus, memory, disk, processes int64
}

// cachedBoot is a machine captured just after its first boot. No record
// names it, and it ends with the server.
type cachedBoot struct {
	mu      sync.Mutex // held while the capture is made
	capture capture    // changes with the mu of the cache too, so either is enough to read
	asked   time.Time  // needs the mu of the cache
}

type bootCache struct {
	mu      sync.Mutex
	byShape map[shape]*cachedBoot
}

// of returns the boot of a shape, which may be empty yet, or nil if there is
// no room for one more.
func (bc *bootCache) of(s shape) *cachedBoot {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	if bc.byShape == nil {
		bc.byShape = map[shape]*cachedBoot{}
	}
	if bc.byShape[s] == nil && len(bc.byShape) < maxCachedBoots {
		bc.byShape[s] = &cachedBoot{}
	}
	b := bc.byShape[s]
	if b != nil {
		b.asked = time.Now()
	}
	return b
}

func (bc *bootCache) fill(b *cachedBoot, c capture) {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	b.capture = c
}

func (bc *bootCache) captures() (all []capture) {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	for _, b := range bc.byShape {
		all = append(all, b.capture)
	}
	return all
}

// sweep removes those that are old, or whose base has no name. It spares the bases
// that machines are being made from.
func (bc *bootCache) sweep(pool *disk.Pool, named, beingUsed map[string]bool) (err error) {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	for s, b := range bc.byShape {
		if !beingUsed[s.image] && (!named[s.image] || time.Since(b.asked) > cachedBootLife) {
			err = errors.Join(err, b.capture.remove(pool))
			delete(bc.byShape, s)
		}
	}
	return err
}

// clear needs every machine's turn.
func (bc *bootCache) clear(pool *disk.Pool) error { return bc.sweep(pool, nil, nil) }

// firstBoot starts a new machine, from the cache where loading one is quicker
// than a boot.
func (m *machine) firstBoot(ctx context.Context) error {
	row := m.row
	var b *cachedBoot
	if m.mg.cfg.Boundaries[row.Isolation].Virtual && row.Volumes == "" {
		b = m.mg.boots.of(shape{row.Isolation, row.ImageDigest, row.ImageConfig, row.CPUs, row.MemoryBytes, row.DiskBytes, row.Processes})
	}
	if b == nil {
		return m.launchBlank(ctx)
	}
	b.mu.Lock()
	if b.capture.disk == "" {
		defer b.mu.Unlock()
		return m.bootForCache(ctx, b)
	}
	c := b.capture
	b.mu.Unlock()
	err := m.launchCopy(ctx, c)
	if !errors.Is(err, errGuest) {
		return err
	}
	m.log.Warn("the cached boot does not load, so booting afresh", "error", err) // QEMU was upgraded, say
	if err := m.mg.cfg.Pool.Remove(disk.Disks, row.Disk); err != nil {
		return err
	}
	return m.launchBlank(ctx)
}

// bootForCache boots the machine as nobody, so that the capture holds nothing
// of its own, and gives it its identity afterwards.
func (m *machine) bootForCache(ctx context.Context, b *cachedBoot) error {
	own := m.row
	nobody := own
	nobody.Name, nobody.Environment = "roost", ""
	if err := m.mg.cfg.Pool.NewDisk(ctx, own.Disk, own.DiskBytes); err != nil {
		return err
	}
	l, err := m.launch(ctx, plan{row: nobody})
	if err != nil {
		return err
	}
	l.row.Name, l.row.Environment, l.row.BootID = own.Name, own.Environment, newBootID()
	m.publish(l.row)
	m.take(l)
	c, err := m.capture(ctx, "template-"+newID(), true)
	if err != nil {
		return err
	}
	m.mg.boots.fill(b, c)
	return errors.Join(m.prepare(ctx, l, agentTimeout), m.mg.cfg.Pool.Sync(disk.Disks, own.Disk))
}
