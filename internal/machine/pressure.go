package machine

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
)

// AutoReserve, as Config.MemoryReserve, keeps a twentieth of the memory free, within
// these bounds.
const (
	AutoReserve  = -1
	leastReserve = 64 << 20
	mostReserve  = 1 << 30
)

const eventMemoryShort = "memory_short"

// loadPatience is how long a start waits to see what memory the others leave.
const loadPatience = 30 * time.Second

// HostMemory is the memory that all machines share.
type HostMemory struct {
	TotalBytes, AvailableBytes int64
	// ReserveBytes is how much of it the server keeps available.
	ReserveBytes int64
}

// HostMemory reads the host's.
func (mg *Manager) HostMemory() (HostMemory, error) {
	room, err := mg.cfg.Cgroup.MemoryRoom()
	reserve := mg.cfg.MemoryReserve
	if reserve == AutoReserve {
		reserve = min(max(room.TotalBytes/20, leastReserve), mostReserve)
	}
	return HostMemory{room.TotalBytes, room.AvailableBytes, reserve}, err
}

// memoryShort takes a host that cannot be read for healthy.
func (mg *Manager) memoryShort(need int64) bool {
	if mg.cfg.MemoryReserve == 0 {
		return false
	}
	host, err := mg.HostMemory()
	return err == nil && host.AvailableBytes < host.ReserveBytes+need
}

func (mg *Manager) watchMemory() {
	wasShort := false
	mg.patrol(limitInterval, func() time.Duration {
		short := !mg.makeMemory(mg.closing, 0)
		if short && !wasShort && mg.closing.Err() == nil {
			host, _ := mg.HostMemory() // it has just been read
			mg.cfg.Log.Warn("the host is short of memory and no machine can be put away, so none starts",
				"available", showBytes(host.AvailableBytes), "reserve", showBytes(host.ReserveBytes))
		}
		wasShort = short
		if _, live := mg.census.activity(); live {
			return 0
		}
		return lull
	})
}

// claimMemory admits the start of a runtime. A VM maps its saved memory, and takes
// only the pages that it changes, while gVisor reads all of it in.
func (m *machine) claimMemory(ctx context.Context, p plan) (release func(), err error) {
	mg, need := m.mg, int64(0)
	if !mg.cfg.Boundaries[p.row.Isolation].Virtual {
		need = mg.savedBytes(p.from)
	}
	release, ok := mg.limits.loads.claim(need, mg.memoryShort, func(need int64) bool { return mg.makeMemory(ctx, need) })
	if !ok {
		return nil, refusal{fault.New(fault.Unavailable, "the server is too short of memory to start %q, and has no paused machine that it can hibernate; "+
			"nothing was lost; stop or hibernate a machine, or try again when others have fallen asleep", m.ref.Name)}
	}
	return release, nil
}

// loads is the memory that the starts in progress may yet take.
type loads struct {
	// queue is for the starts that find no room at once. It comes before mu.
	queue sync.Mutex
	mu    sync.Mutex
	bytes int64
}

// claim admits a start. What another has loaded so far counts twice, in its claim and
// in the host's figure, so one that finds no room waits for the others before it has
// room made, or is refused.
func (l *loads) claim(need int64, short, makeRoom func(need int64) bool) (release func(), ok bool) {
	release = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.bytes -= need
	}
	try := func() (others int64, ok bool) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if others, ok = l.bytes, !short(l.bytes+need); ok {
			l.bytes += need
		}
		return others, ok
	}
	if _, ok = try(); ok {
		return release, true
	}
	end := time.Now().Add(loadPatience)
	l.queue.Lock()
	defer l.queue.Unlock()
	for {
		others, ok := try()
		switch {
		case ok:
			return release, true
		case others > 0 && time.Now().Before(end):
			time.Sleep(20 * time.Millisecond)
		case !makeRoom(others + need):
			return nil, false
		default:
			l.mu.Lock()
			l.bytes += need
			l.mu.Unlock()
			return release, true
		}
	}
}

// savedBytes leaves a snapshot that cannot be read for the runtime to report.
func (mg *Manager) savedBytes(saved memory) (total int64) {
	if saved.snapshot == "" {
		return 0
	}
	files, _ := os.ReadDir(mg.cfg.Pool.Path(disk.Snapshots, saved.snapshot))
	for _, file := range files {
		if info, err := file.Info(); err == nil && !strings.HasPrefix(file.Name(), snapshotView) {
			total += info.Size()
		}
	}
	return total
}

// makeMemory hibernates paused machines, the longest-paused first, until the host has
// so much available above its reserve, and reports whether it has. One that cannot
// hibernate stays paused, since its processes are worth more than another's start.
func (mg *Manager) makeMemory(ctx context.Context, need int64) bool {
	if !mg.memoryShort(need) {
		return true
	}
	mg.limits.relieving.Lock()
	defer mg.limits.relieving.Unlock()
	mg.clearShelves(&mg.stock.ready, &mg.stock.spares)
	live, _ := mg.observe()
	paused := slices.DeleteFunc(live, func(o observed) bool { return o.state != Paused || hidden(o.ref.Name) || o.run.starved.Load() })
	slices.SortFunc(paused, longestPausedFirst)
	for _, o := range paused {
		if !mg.memoryShort(need) {
			return true
		}
		o.ifFree(ctx, o.hibernateForMemory)
	}
	return !mg.memoryShort(need)
}

// ifFree runs f in the turn of a machine that is as it was observed, and not busy.
func (o observed) ifFree(ctx context.Context, f func(context.Context)) {
	select {
	case o.turn <- struct{}{}:
		defer o.endTurn()
		if o.mg.closing.Err() == nil && o.stillHolds() && !o.run.ended() {
			f(context.WithoutCancel(ctx))
		}
	default:
	}
}

func (m *machine) hibernateForMemory(ctx context.Context) {
	if !m.run.mayTryHibernation() {
		return
	}
	if err := m.hibernateForLimit(ctx); err != nil {
		m.log.Error("cannot hibernate to free memory", "error", err)
	} else if m.state() == Hibernated {
		m.event(ctx, eventMemoryShort, nil, "the machine was hibernated early, because the server is short of memory; its processes go on at its next use")
	}
}
