package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

const (
	// restockDelay leaves the processors to the commands that follow a start.
	restockDelay = 100 * time.Millisecond
	// stockInterval is for what changes without a word, such as the host's memory. It is
	// also the pause after a failure.
	stockInterval = 30 * time.Second
	// stockHeadroom is the memory, above the reserve, that must be available for one more.
	stockHeadroom = 512 << 20
)

// stockOrder says what to keep in stock.
type stockOrder struct {
	shape
	// name is that of a ready machine's image.
	name string
}

// stocked is a run that belongs to nobody. No record names it or its disk, so start-up
// clears away what a crash leaves.
type stocked struct {
	order stockOrder
	run   *run
	// Only a ready machine has these.
	link *link
	disk string
}

func (k *stocked) ended() bool {
	if k.run.spare != nil {
		return isClosed(k.run.spare.Done())
	}
	return k.run.ended()
}

// shelf holds one run for each of the latest orders, as the best guess at the next ones.
type shelf struct {
	size int
	// wanted has the oldest first. It is as long as size, or else empty.
	wanted []stockOrder
	kept   []*stocked
}

func (s *shelf) expect(o stockOrder) {
	if len(s.wanted) == 0 {
		s.wanted = slices.Repeat([]stockOrder{o}, s.size)
	} else {
		s.wanted = append(s.wanted[1:], o)
	}
}

// review takes off the shelf what is dead or not wanted, and lists what is missing.
func (s *shelf) review() (surplus []*stocked, missing []stockOrder) {
	missing = slices.Clone(s.wanted)
	s.kept = slices.DeleteFunc(s.kept, func(k *stocked) bool {
		i := slices.Index(missing, k.order)
		if i < 0 || k.ended() {
			surplus = append(surplus, k)
			return true
		}
		missing = slices.Delete(missing, i, i+1)
		return false
	})
	return surplus, missing
}

// stock is what is started ahead of need: whole machines, which are paused, and runtimes
// that have no guest yet.
type stock struct {
	// starting counts the operations that a restock would slow down.
	starting atomic.Int64
	changed  chan struct{}

	mu            sync.Mutex // no other lock is taken under it
	ready, spares shelf
}

func (st *stock) nudge() {
	select {
	case st.changed <- struct{}{}:
	default:
	}
}

// holdOff puts off restocking until the returned function is called.
func (st *stock) holdOff() (done func()) {
	st.starting.Add(1)
	return func() {
		st.starting.Add(-1)
		st.nudge()
	}
}

func (st *stock) expect(s *shelf, o stockOrder) {
	st.mu.Lock()
	defer st.mu.Unlock()
	s.expect(o)
}

// cancel wants nothing on the shelf until the next order.
func (st *stock) cancel(s *shelf) {
	st.mu.Lock()
	defer st.mu.Unlock()
	s.wanted = nil
}

// take returns nil if nothing on the shelf fits. Either way, it expects the order again.
func (st *stock) take(s *shelf, o stockOrder) *stocked {
	st.mu.Lock()
	defer st.mu.Unlock()
	s.expect(o)
	i := slices.IndexFunc(s.kept, func(k *stocked) bool { return k.order == o && !k.ended() })
	if i < 0 {
		return nil
	}
	k := s.kept[i]
	s.kept = slices.Delete(s.kept, i, i+1)
	return k
}

// openStock expects machines that ask for nothing in particular, until one does.
func (mg *Manager) openStock(ctx context.Context) {
	st := &mg.stock
	if mg.cfg.Ready == 0 && mg.cfg.Spare == 0 {
		return
	}
	from, _ := mg.findImage(ctx, Ref{Name: mg.DefaultImage()}) // it may be an organization's, which is not kept ready
	if row, err := mg.describe(Options{}, from); err == nil {  // or this node runs no machines
		if o, ok := mg.readyOrder(row); ok {
			st.expect(&st.ready, o)
		}
		row.Agent, row.Runtime = string(mg.cfg.Agent), string(mg.cfg.Boundaries[row.Isolation].Runtime)
		if o, ok := mg.spareOrder(row); ok {
			st.expect(&st.spares, o)
		}
	}
	st.nudge()
	mg.spawn(mg.keepStock)
}

func (mg *Manager) keepStock() {
	st := &mg.stock
	defer mg.clearShelves(&st.ready, &st.spares)
	for {
		select {
		case <-st.changed:
		case <-time.After(stockInterval):
		case <-mg.closing.Done():
			return
		}
		if !mg.awaitLull() {
			return
		}
		if err := mg.restock(mg.closing); err != nil && mg.closing.Err() == nil {
			mg.cfg.Log.Warn("cannot start a machine or a runtime ahead of need", "error", err)
			select {
			case <-time.After(stockInterval):
				st.nudge()
			case <-mg.closing.Done():
			}
		}
	}
}

// awaitLull returns a moment after the last start. Where there are processors to spare, it
// does not wait for starts that keep coming. It reports false once the manager closes.
func (mg *Manager) awaitLull() bool {
	for quiet := time.After(restockDelay); ; {
		select {
		case <-mg.stock.changed:
			if runtime.NumCPU() <= 2 {
				quiet = time.After(restockDelay)
			}
		case <-quiet:
			return true
		case <-mg.closing.Done():
			return false
		}
	}
}

// restock makes what is missing, one at a time, until it would be in the way.
func (mg *Manager) restock(ctx context.Context) error {
	st := &mg.stock
	for {
		if mg.memoryShort(0) {
			mg.clearShelves(&st.ready, &st.spares)
		}
		mg.renewOrders()
		st.mu.Lock()
		staleReady, ready := st.ready.review()
		staleSpares, spares := st.spares.review()
		st.mu.Unlock()
		mg.discard(append(staleReady, staleSpares...)...)
		ready = slices.DeleteFunc(ready, func(o stockOrder) bool { return !mg.canMakeReady(o) })

		s, makeOne, missing := &st.spares, mg.makeSpare, spares
		if free, err := mg.cfg.Pool.MakeRoom(ctx, lowSpace); err != nil || free < lowSpace {
			mg.clearShelves(&st.ready) // a spare has no disk
		} else if len(ready) > 0 {
			s, makeOne, missing = &st.ready, mg.makeReady, ready
		}
		if len(missing) == 0 || st.starting.Load() >= int64(max(runtime.NumCPU()/2, 1)) || mg.memoryShort(stockHeadroom) {
			return nil
		}
		k, err := makeOne(ctx, missing[len(missing)-1])
		if err != nil {
			mg.discard(k)
			if s == &st.ready { // or an order that cannot be met would hold up the spares for ever
				st.cancel(s)
			}
			return err
		}
		k.run.noteOwner("")
		st.mu.Lock()
		s.kept = append(s.kept, k)
		st.mu.Unlock()
		if len(st.changed) > 0 { // a start has just ended
			return nil
		}
	}
}

// renewOrders follows the built-in images as they are built again.
func (mg *Manager) renewOrders() {
	st := &mg.stock
	st.mu.Lock()
	defer st.mu.Unlock()
	for i, o := range st.ready.wanted {
		st.ready.wanted[i] = mg.renewed(o)
	}
}

// clearShelves gives what is on them back to the host.
func (mg *Manager) clearShelves(shelves ...*shelf) {
	var all []*stocked
	mg.stock.mu.Lock()
	for _, s := range shelves {
		all, s.kept = append(all, s.kept...), nil
	}
	mg.stock.mu.Unlock()
	mg.discard(all...)
}

func (mg *Manager) discard(all ...*stocked) {
	for _, k := range all {
		if k.link != nil {
			k.link.close()
		}
		if err := errors.Join(k.run.end(context.Background()), mg.cfg.Pool.Remove(disk.Disks, k.disk)); err != nil {
			mg.cfg.Log.Error("cannot clean up", "run", k.run.name, "error", err)
		}
	}
}

// rowOfNobody describes a run for the stock. Its name ends in that of its disk.
func (mg *Manager) rowOfNobody(o stockOrder) store.Machine {
	row := store.Machine{
		ID: uuid.NewString(), BootID: newBootID(), Disk: newID(), Isolation: o.isolation, ImageDigest: o.image, ImageConfig: o.config,
		CPUs: o.cpus, MemoryBytes: o.memory, DiskBytes: o.disk, Processes: o.processes,
		Agent: string(mg.cfg.Agent), Runtime: string(mg.cfg.Boundaries[o.isolation].Runtime),
	}
	if row.Run = "spare-" + row.Disk; o.name != "" {
		row.Run = "ready-" + row.Disk
	}
	if o.sandbox {
		row.Sandbox = "{}"
	}
	mg.mu.Lock()
	defer mg.mu.Unlock()
	row.UID = mg.unusedUIDLocked()
	return asNobody(row)
}

// noteOwner tells whoever looks at the host which machine has a run that is not named after
// one. The file is empty while the run is in stock. The server never reads it.
func (r *run) noteOwner(id string) {
	_ = os.WriteFile(filepath.Join(r.dir(), "owner"), []byte(id), 0o600)
}
