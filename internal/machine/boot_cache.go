package machine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// maxCachedBoots bounds the space that the cache takes. Further shapes boot afresh.
const maxCachedBoots = 8

// cachedBootLife is how long one is kept that no create asks for.
const cachedBootLife = 24 * time.Hour

// failedBootPause is how long creates do without a boot that could not be kept, so that
// they do not each wait out a warm-up that hangs.
const failedBootPause = 10 * time.Minute

// A smaller machine keeps its room until it asks for a kernel.
const minWarmMemory, minWarmProcesses = 512 << 20, 128

// shape is all that a snapshot fixes, apart from the agent and the runtime, which
// do not change while a server runs.
type shape struct {
	isolation, image, config      string
	cpus, memory, disk, processes int64
	// sandbox says that it has a sandbox's account.
	sandbox bool
	// warm says that the interpreter's kernel runs, with its libraries loaded.
	warm bool
}

func shapeOf(row store.Machine) shape {
	return shape{row.Isolation, row.ImageDigest, row.ImageConfig, row.CPUs, row.MemoryBytes, row.DiskBytes, row.Processes, row.Sandbox != "", false}
}

// cachedBoot is a machine captured just after its first boot. No record
// names it, and it ends with the server.
type cachedBoot struct {
	mu      sync.Mutex // held while the capture is made
	capture capture    // changes with the mu of the cache too, so either is enough to read
	asked   time.Time  // needs the mu of the cache
	failed  time.Time  // when the capture last could not be made; needs mu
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

// captureOf returns the zero value for a shape that has none.
func (bc *bootCache) captureOf(s shape) capture {
	bc.mu.Lock()
	defer bc.mu.Unlock()
	if b := bc.byShape[s]; b != nil {
		b.asked = time.Now()
		return b.capture
	}
	return capture{}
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

// firstBoot starts a new machine that was not kept ready from the cache, where loading one
// is quicker than a boot: a VM, or a machine whose interpreter is to be warm.
func (m *machine) firstBoot(ctx context.Context) error {
	row := m.row
	if row.Volumes != "" {
		return m.launchBlank(ctx)
	}
	if m.claimReady(ctx) {
		return nil
	}
	s := shapeOf(row)
	if m.mg.startsWarm(row) {
		warm := s
		warm.warm = true
		if booted, err := m.bootThroughCache(ctx, warm); booted {
			return err
		}
	}
	if m.mg.cfg.Boundaries[row.Isolation].Virtual {
		if booted, err := m.bootThroughCache(ctx, s); booted {
			return err
		}
	}
	return m.launchBlank(ctx)
}

// startsWarm reports whether a new machine is from the built-in interpreter image, with
// room to spare for a kernel. A builder has no image name, and no use for one.
func (mg *Manager) startsWarm(row store.Machine) bool {
	if row.Image != image.Interpreter || row.MemoryBytes < minWarmMemory || row.Processes < minWarmProcesses {
		return false
	}
	builtIn, err := mg.cfg.Blobs.Lookup(parts.Interpreter)
	return err == nil && string(builtIn) == row.ImageDigest
}

// warmLimit bounds a warm-up, which emulation on a busy host takes minutes over.
func (mg *Manager) warmLimit(row store.Machine) time.Duration {
	if mg.cfg.Boundaries[row.Isolation].Virtual && mg.cfg.Host.Accel != "kvm" {
		return 2 * memoryTimeout
	}
	return agentTimeout
}

// bootThroughCache loads the boot of a shape, or makes it while others wait. Where the
// cache cannot serve, it reports false and leaves the machine as it was.
func (m *machine) bootThroughCache(ctx context.Context, s shape) (booted bool, _ error) {
	b := m.mg.boots.of(s)
	if b == nil {
		return false, nil
	}
	b.mu.Lock()
	if b.capture.disk == "" {
		defer b.mu.Unlock()
		if time.Since(b.failed) < failedBootPause {
			return false, nil
		}
		return true, m.bootForCache(ctx, b, s.warm)
	}
	c := b.capture
	b.mu.Unlock()
	err := m.launchCopy(ctx, c)
	if !errors.Is(err, errGuest) {
		return true, err
	}
	m.log.Warn("the cached boot does not load, so booting afresh", "error", err) // QEMU was upgraded, say
	err = m.mg.cfg.Pool.Remove(disk.Disks, m.row.Disk)
	return err != nil, err
}

// bootForCache boots the machine as nobody, so that the capture holds nothing
// of its own, and gives it its identity afterwards.
func (m *machine) bootForCache(ctx context.Context, b *cachedBoot, warm bool) error {
	own := m.row
	l, err := m.launch(ctx, plan{row: asNobody(own), makeDisk: func() error { return m.mg.cfg.Pool.NewDisk(ctx, own.Disk, own.DiskBytes) }})
	if err != nil {
		return err
	}
	l.row.Name, l.row.Environment, l.row.Sandbox, l.row.BootID = own.Name, own.Environment, own.Sandbox, newBootID()
	m.publish(l.row)
	m.take(l)
	if c, err := m.captureForCache(ctx, warm); err == nil {
		m.mg.boots.fill(b, c)
	} else {
		b.failed = time.Now()
		m.log.Warn("cannot keep this boot for other machines, so they boot afresh for a while", "error", err)
	}
	return errors.Join(m.prepare(ctx, l, agentTimeout), m.mg.cfg.Pool.Sync(disk.Disks, own.Disk))
}

// asNobody returns row without what its guest would learn of the machine.
func asNobody(row store.Machine) store.Machine {
	name := "roost"
	if row.Name == name { // another name than its own is what keeps connectors and policies out
		name = "nobody"
	}
	row.Name, row.Environment = name, ""
	if row.Sandbox != "" {
		row.Sandbox = "{}"
	}
	return row
}

func (m *machine) captureForCache(ctx context.Context, warm bool) (capture, error) {
	if warm {
		if err := m.run.ask(m.link.closed, m.mg.warmLimit(m.row), m.link.agent.WarmKernel); err != nil {
			return capture{}, fmt.Errorf("warm the interpreter's kernel: %w", err)
		}
	}
	release, err := m.mg.claimSpace(ctx, "keep a boot", lowSpace, m.run.memoryInUse())
	if err != nil {
		return capture{}, err
	}
	defer release()
	return m.capture(ctx, "template-"+newID(), true)
}
