package machine

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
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
	mg.every(limitInterval, func() {
		short := !mg.makeMemory(mg.closing, 0)
		if short && !wasShort && mg.closing.Err() == nil {
			host, _ := mg.HostMemory() // it has just been read
			mg.cfg.Log.Warn("the host is short of memory and no machine can be put away, so none starts",
				"available", showBytes(host.AvailableBytes), "reserve", showBytes(host.ReserveBytes))
		}
		wasShort = short
	})
}

// claimMemory admits the start of a runtime. A VM maps its saved memory, and takes
// only the pages that it changes, while gVisor reads all of it in.
func (m *machine) claimMemory(ctx context.Context, p plan) (release func(), err error) {
	mg, need := m.mg, int64(0)
	if !mg.cfg.Boundaries[p.row.Isolation].Virtual {
		need = mg.savedBytes(p.from)
	}
	release = func() { mg.limits.loading.Add(-need) }
	if !mg.makeMemory(ctx, mg.limits.loading.Add(need)) {
		release()
		return nil, refusal{fault.New(fault.Unavailable, "the server is too short of memory to start %q, even with its paused machines hibernated; "+
			"nothing was lost; stop or hibernate a machine, or try again when others have fallen asleep", m.ref.Name)}
	}
	return release, nil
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
// so much available above its reserve, and reports whether it has. Those with an
// obstacle come last, since they can only be shut down.
func (mg *Manager) makeMemory(ctx context.Context, need int64) bool {
	if !mg.memoryShort(need) {
		return true
	}
	mg.limits.relieving.Lock()
	defer mg.limits.relieving.Unlock()
	live, _ := mg.observe()
	paused := slices.DeleteFunc(live, func(o observed) bool { return o.state != Paused || hidden(o.ref.Name) || o.run.starved.Load() })
	slices.SortFunc(paused, longestPausedFirst)
	var stuck []observed
	for _, o := range paused {
		if !mg.memoryShort(need) {
			return true
		}
		o.ifFree(ctx, func(ctx context.Context) {
			if o.hibernateForMemory(ctx) {
				stuck = append(stuck, o)
			}
		})
	}
	for _, o := range stuck {
		if !mg.memoryShort(need) {
			return true
		}
		o.ifFree(ctx, o.stopForMemory)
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

func (m *machine) hibernateForMemory(ctx context.Context) (obstacle bool) {
	r := m.run
	if known := r.obstacles.atPause; known != nil && obstacleIn(*known) != nil {
		return true
	}
	if !r.mayTryHibernation() {
		return false
	}
	err := m.hibernate(ctx)
	if _, obstacle = errors.AsType[*obstacleError](err); err == nil {
		m.event(ctx, eventMemoryShort, nil, "the machine was hibernated early, because the server is short of memory; its processes go on at its next use")
	} else if !obstacle {
		r.hibernationFailed.Store(time.Now().UnixMilli())
		m.log.Error("cannot hibernate to free memory", "error", err)
	}
	return obstacle
}

func (m *machine) stopForMemory(ctx context.Context) {
	m.event(ctx, eventMemoryShort, nil, "the machine is shut down, and keeps its disk, because the server is short of memory and gVisor cannot save this machine's network")
	if err := m.stopUnasked(ctx); err != nil {
		m.log.Error("cannot stop to free memory", "error", err)
	}
}
