package machine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
)

// maxTemplates bounds the space that templates take. Further shapes boot afresh.
const maxTemplates = 8

// templateLife is how long one is kept that no create asks for.
const templateLife = 24 * time.Hour

// shape is all that a snapshot fixes, apart from the agent and the runtime, which
// do not change while a server runs.
type shape struct {
	isolation, image, config      string
	cpus, memory, disk, processes int64
}

// template is a machine captured just after its first boot. It is a cache: no
// record names it, and it ends with the server.
type template struct {
	mu      sync.Mutex // held while the capture is made
	capture capture    // changes with the mu of templates too, so either is enough to read
	asked   time.Time  // needs the mu of templates
}

type templates struct {
	mu      sync.Mutex
	byShape map[shape]*template
}

// of returns the template of a shape, which may be empty yet, or nil if there is
// no room for one more.
func (ts *templates) of(s shape) *template {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.byShape == nil {
		ts.byShape = map[shape]*template{}
	}
	if ts.byShape[s] == nil && len(ts.byShape) < maxTemplates {
		ts.byShape[s] = &template{}
	}
	t := ts.byShape[s]
	if t != nil {
		t.asked = time.Now()
	}
	return t
}

func (ts *templates) fill(t *template, c capture) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.capture = c
}

func (ts *templates) captures() (all []capture) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for _, t := range ts.byShape {
		all = append(all, t.capture)
	}
	return all
}

// sweep removes those that are old, or whose base has no name. It spares the bases
// that machines are being made from.
func (ts *templates) sweep(pool *disk.Pool, named, beingUsed map[string]bool) (err error) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for s, t := range ts.byShape {
		if !beingUsed[s.image] && (!named[s.image] || time.Since(t.asked) > templateLife) {
			err = errors.Join(err, t.capture.remove(pool))
			delete(ts.byShape, s)
		}
	}
	return err
}

// clear needs every machine's turn.
func (ts *templates) clear(pool *disk.Pool) error { return ts.sweep(pool, nil, nil) }

// firstBoot starts a new machine, from a template where loading one is quicker
// than a boot.
func (m *machine) firstBoot(ctx context.Context) error {
	row := m.row
	var t *template
	if m.mg.cfg.Boundaries[row.Isolation].Virtual && row.Volumes == "" {
		t = m.mg.templates.of(shape{row.Isolation, row.ImageDigest, row.ImageConfig, row.CPUs, row.MemoryBytes, row.DiskBytes, row.Processes})
	}
	if t == nil {
		return m.launchBlank(ctx)
	}
	t.mu.Lock()
	if t.capture.disk == "" {
		defer t.mu.Unlock()
		return m.bootAsTemplate(ctx, t)
	}
	c := t.capture
	t.mu.Unlock()
	err := m.launchCopy(ctx, c)
	if !errors.Is(err, errGuest) {
		return err
	}
	m.log.Warn("the template does not load, so booting afresh", "error", err) // QEMU was upgraded, say
	if err := m.mg.cfg.Pool.Remove(disk.Disks, row.Disk); err != nil {
		return err
	}
	return m.launchBlank(ctx)
}

// bootAsTemplate boots the machine as nobody, so that the capture holds nothing
// of its own, and gives it its identity afterwards.
func (m *machine) bootAsTemplate(ctx context.Context, t *template) error {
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
	m.mg.templates.fill(t, c)
	return errors.Join(m.prepare(ctx, l, agentTimeout), m.mg.cfg.Pool.Sync(disk.Disks, own.Disk))
}
