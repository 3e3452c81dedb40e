package machine

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// SaveOptions describes a new template.
type SaveOptions struct {
	// Image is its name, in the machine's organization.
	Image string
	// Memory keeps the processes too.
	Memory bool
}

func isTemplate(row store.Image) bool { return row.Disk != "" }

func captureOfImage(row store.Image) capture {
	return capture{disk: row.Disk, memory: memory{snapshot: row.Snapshot, agent: row.Agent, runtime: row.Runtime}}
}

func sizeOfImage(row store.Image) Size { return Size{int(row.CPUs), row.MemoryBytes, row.DiskBytes} }

// filesOf returns a template without its processes, variables and policies.
func filesOf(row store.Image) store.Image {
	row.Snapshot, row.Environment, row.Privileges, row.Resources = "", "", "", ""
	return row
}

// SaveImage makes a machine, as it is, the starting point of new ones. It replaces
// any image of that name, and neither wakes nor interrupts the machine.
func (mg *Manager) SaveImage(ctx context.Context, ref Ref, opts SaveOptions) (Image, error) {
	if err := CheckImageName(opts.Image); err != nil {
		return Image{}, err
	}
	var row store.Image
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) (err error) {
		row, err = m.saveImage(ctx, opts, func(row *store.Image) error { return mg.putImageLocked(ctx, row) })
		return m.failed(ctx, "save", err)
	})
	if err != nil {
		return Image{}, err
	}
	return mg.imageOf(row), nil
}

// saveImage captures the machine, and has put record it, with images.mu held.
func (m *machine) saveImage(ctx context.Context, opts SaveOptions, put func(*store.Image) error) (store.Image, error) {
	defer m.touch()
	mg := m.mg
	var memoryBytes int64
	if opts.Memory {
		if m.state() == Stopped {
			return store.Image{}, fault.New(fault.Conflict, "%q is stopped and has no memory to keep; leave out --memory", m.ref.Name)
		}
		memoryBytes = m.run.memoryInUse()
	}
	release, err := m.claimStorage(ctx, "save an image", memoryBytes)
	if err != nil {
		return store.Image{}, err
	}
	defer release()
	c, err := m.capture(ctx, newID(), opts.Memory)
	if err != nil {
		return store.Image{}, err
	}
	size := sizeOf(m.row)
	if want := wantedOf(m.row); !opts.Memory {
		size.CPUs, size.MemoryBytes = want.CPUs, want.MemoryBytes
	}
	row := store.Image{
		Org: m.ref.Org, Name: opts.Image, Digest: m.row.ImageDigest, Config: m.row.ImageConfig, Source: savedFrom + m.ref.Name,
		Disk: c.disk, Snapshot: c.memory.snapshot, Agent: c.memory.agent, Runtime: c.memory.runtime,
		Base: m.row.Image, Isolation: m.row.Isolation,
		CPUs: int64(size.CPUs), MemoryBytes: size.MemoryBytes, DiskBytes: size.DiskBytes, Processes: m.row.Processes,
		Environment: m.row.Environment, Privileges: m.row.Privileges, Resources: m.row.Resources,
	}
	row.Base = mg.baseOf(ctx, row)
	if err = c.sync(mg.cfg.Pool); err == nil {
		err = mg.changeImages(ctx, func() error { return put(&row) })
	}
	if err != nil {
		return store.Image{}, errors.Join(err, c.remove(mg.cfg.Pool))
	}
	return row, nil
}

// baseOf names the image that is under a new template, which needs nothing of a template
// that it descends from. That one may have been dropped, and only the digest is left.
func (mg *Manager) baseOf(ctx context.Context, row store.Image) string {
	from, err := mg.findImage(ctx, Ref{Org: row.Org, Name: row.Base})
	if err == nil && isTemplate(from) && from.Digest == row.Digest {
		return from.Base
	}
	if fault.KindOf(err) == fault.NotFound {
		all, _ := mg.imageRows(ctx, row.Org) // without them, the name stays
		for _, other := range all {
			if !isTemplate(other) && other.Digest == row.Digest {
				return other.Name
			}
		}
	}
	return row.Base
}

// over returns the options with a template's settings where they have none.
func (o Options) over(from store.Image) (Options, error) {
	if !isTemplate(from) {
		return o, nil
	}
	if o.Isolation != "" && o.Isolation != "auto" && o.Isolation != from.Isolation {
		return o, fault.New(fault.Invalid, "the template %q was saved with %s isolation, and its disk cannot cross to %.80q; "+
			"leave out --isolation, or prepare a machine on that boundary and save it", from.Name, from.Isolation, o.Isolation)
	}
	if o.DiskBytes != 0 && o.DiskBytes < from.DiskBytes {
		return o, fault.New(fault.Invalid, "a disk cannot shrink, and that of the template %q has %s; leave out --disk: only what is written takes space",
			from.Name, showBytes(from.DiskBytes))
	}
	size := Size{o.CPUs, o.MemoryBytes, o.DiskBytes}.or(sizeOfImage(from))
	o.CPUs, o.MemoryBytes, o.DiskBytes = size.CPUs, size.MemoryBytes, size.DiskBytes
	o.Isolation, o.Processes = from.Isolation, cmp.Or(o.Processes, int(from.Processes))
	if env := decode[map[string]string](from.Environment); len(env) > 0 {
		maps.Copy(env, o.Env)
		o.Env = env
	}
	return o, nil
}

// launchTemplate starts a machine that is being born from a template, with its
// processes if it has any and they can go on.
func (m *machine) launchTemplate(ctx context.Context, from store.Image) error {
	c, saved, want := captureOfImage(from), sizeOfImage(from), sizeOf(m.row)
	// The disk grows at the boot.
	m.publish(sized(m.row, Size{want.CPUs, want.MemoryBytes, saved.DiskBytes}, want))
	switch boundary := m.mg.cfg.Boundaries[from.Isolation]; {
	case c.memory.snapshot == "":
	case boundary.around(saved, want, saved.MemoryBytes) != want || m.row.Processes < from.Processes:
		m.event(ctx, eventMemoryLeftOut, nil, "the template's memory was saved at another size, so the machine boots from the template's disk, without its processes")
	default:
		err := m.launchCopy(ctx, c)
		if !errors.Is(err, errGuest) {
			return err
		}
		m.event(ctx, eventSnapshotUnusable, err, "the template's memory could not be loaded, so the machine boots from the template's disk, without its processes")
		if err := m.mg.cfg.Pool.Remove(disk.Disks, m.row.Disk); err != nil {
			return err
		}
	}
	return m.launchCopy(ctx, capture{disk: c.disk})
}
