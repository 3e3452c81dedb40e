package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

// Size is how large a machine is. In a change, a zero field stays as it is.
type Size struct {
	CPUs                   int
	MemoryBytes, DiskBytes int64
}

func sizeOf(row store.Machine) Size { return Size{int(row.CPUs), row.MemoryBytes, row.DiskBytes} }

func pendingOf(row store.Machine) Size {
	return Size{int(row.NextCPUs), row.NextMemoryBytes, row.NextDiskBytes}
}

// wantedOf is the size that a machine will have after its next boot.
func wantedOf(row store.Machine) Size { return pendingOf(row).or(sizeOf(row)) }

func (s Size) or(other Size) Size {
	return Size{cmp.Or(s.CPUs, other.CPUs), cmp.Or(s.MemoryBytes, other.MemoryBytes), cmp.Or(s.DiskBytes, other.DiskBytes)}
}

// sized returns row with the size have, and the rest of want waiting for a boot.
func sized(row store.Machine, have, want Size) store.Machine {
	set := func(now, next *int64, have, want int64) {
		if *now, *next = have, want; have == want {
			*next = 0
		}
	}
	set(&row.CPUs, &row.NextCPUs, int64(have.CPUs), int64(want.CPUs))
	set(&row.MemoryBytes, &row.NextMemoryBytes, have.MemoryBytes, want.MemoryBytes)
	set(&row.DiskBytes, &row.NextDiskBytes, have.DiskBytes, want.DiskBytes)
	return row
}

// around returns the size nearest to want at which memory that lives or was saved
// at the size have can go on. It uses no more than inUse.
func (b Boundary) around(have, want Size, inUse int64) Size {
	if !b.Virtual {
		have.CPUs = want.CPUs
		if want.MemoryBytes >= min(have.MemoryBytes, inUse) {
			have.MemoryBytes = want.MemoryBytes
		}
	}
	return have
}

// Resize changes a machine's size. What cannot change without ending processes
// waits for the next boot, and shows in Info.Pending.
func (mg *Manager) Resize(ctx context.Context, ref Ref, to Size) (Info, error) {
	if to == (Size{}) {
		return Info{}, fault.New(fault.Invalid, "a resize needs a new number of CPUs, memory or disk")
	}
	if err := to.or(Size{1, minMemory, minDisk}).check(); err != nil {
		return Info{}, err
	}
	return mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		return m.failed(ctx, "resize", m.resize(ctx, to))
	})
}

func (m *machine) resize(ctx context.Context, to Size) error {
	row := m.row
	to.MemoryBytes = wholeMiB(to.MemoryBytes)
	have, want := sizeOf(row), to.or(wantedOf(row))
	if to.DiskBytes > have.DiskBytes {
		if err := m.needToStart(ctx, hibernationOf(row)); err != nil {
			return err
		}
	}
	if err := m.checkDiskSize(to.DiskBytes); err != nil {
		return err
	}
	if to.DiskBytes > have.DiskBytes {
		if err := m.mg.needDisk(ctx, m.ref.Org, "grow a disk"); err != nil {
			return err
		}
		if m.state() != Stopped { // it wakes for that, and a refusal must leave its size alone
			release, err := m.admitRun()
			if err != nil {
				return err
			}
			defer release()
		}
	}
	switch boundary := m.mg.cfg.Boundaries[row.Isolation]; m.state() {
	case Stopped:
		have.CPUs, have.MemoryBytes = want.CPUs, want.MemoryBytes
	case Hibernated:
		have = boundary.around(have, want, have.MemoryBytes)
	default:
		have = boundary.around(have, want, m.run.memoryInUse())
	}
	changed := have != sizeOf(row)
	if err := m.commit(ctx, sized(row, have, want)); err != nil {
		return err
	}
	if changed && m.run != nil {
		m.run.spec.CPUs, m.run.spec.MemoryBytes = have.CPUs, have.MemoryBytes
		if resizer, ok := m.run.instance.(driver.Resizer); ok {
			if err := resizer.Resize(m.run.spec); err != nil {
				return err
			}
		}
		if err := m.prepareAgain(ctx); err != nil {
			return err
		}
	}
	if to.DiskBytes <= have.DiskBytes || m.state() == Stopped {
		return nil
	}
	if err := m.wake(ctx); err != nil {
		return err
	}
	return m.commit(ctx, m.growMounted(ctx, launched{row: m.row, run: m.run, link: m.link}))
}

func (m *machine) checkDiskSize(size int64) error {
	if size == 0 || size == m.row.DiskBytes {
		return nil
	}
	if size < m.row.DiskBytes {
		return fault.New(fault.Invalid, "a disk cannot shrink, and that of %q has %s; only what is written takes space on the host",
			m.ref.Name, showBytes(m.row.DiskBytes))
	}
	grows, err := m.mg.cfg.Pool.GrowsMounted(m.row.Disk)
	if err == nil && !grows && m.mg.cfg.Boundaries[m.row.Isolation].Virtual {
		return fault.New(fault.Conflict, "the disk of %q has a format that a VM cannot grow; create a larger machine, and move the files with roost cp", m.ref.Name)
	}
	return err
}

// sizedForBoot returns row at the size that it has been waiting for. A disk that
// the guest mounts is left for growMounted, since the host must not read it.
func (m *machine) sizedForBoot(ctx context.Context, row store.Machine) store.Machine {
	want := wantedOf(row)
	have := Size{want.CPUs, want.MemoryBytes, row.DiskBytes}
	if have != want && !m.mg.cfg.Boundaries[row.Isolation].Virtual {
		err := call(ctx, memoryTimeout, func(ctx context.Context) error { return m.mg.cfg.Pool.GrowDisk(ctx, row.Disk, want.DiskBytes) })
		if err == nil {
			have = want
		} else {
			m.event(ctx, eventResizeFailed, err, "the disk could not grow, and is as it was; the next boot tries again")
		}
	}
	return sized(row, have, want)
}

// growMounted grows the disk of a running guest to the size that it waits for, and
// returns the record. After a failure the size goes on waiting.
func (m *machine) growMounted(ctx context.Context, l launched) store.Machine {
	row, pool := l.row, m.mg.cfg.Pool
	if row.NextDiskBytes == 0 {
		return row
	}
	size := row.NextDiskBytes / overlay.BlockSize * overlay.BlockSize
	device, virtual := l.run.instance.(driver.DiskDevice)
	err := pool.Extend(row.Disk, size)
	if err == nil && virtual {
		err = l.run.ask(ctx, memoryTimeout, func(ctx context.Context) error {
			if err := device.GrowDisk(ctx, size); err != nil {
				return err
			}
			return errors.Join(l.link.agent.GrowDisk(ctx, size), l.link.agent.Sync(ctx))
		})
	} else if err == nil {
		err = errors.Join(l.run.overlay.Grow(size), l.run.overlay.Sync())
	}
	if err == nil {
		row.DiskBytes, row.NextDiskBytes = row.NextDiskBytes, 0
	} else if e, ok := errors.AsType[*wire.Error](err); ok {
		m.event(ctx, eventResizeFailed, err, fmt.Sprintf("the guest could not grow its disk, and tries again at its next boot: %.200s", e.Message))
	} else {
		m.log.Info("the disk cannot grow while in use, so it waits for the next boot", "cause", err)
	}
	return row
}
