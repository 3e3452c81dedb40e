package meter

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// None in place of a limit means that there is none. Zero allows nothing.
const None = -1

// The bounds of limits.
const (
	maxWindow   = 24 * time.Hour
	maxMachines = 1_000_000
	maxDisk     = 1 << 60
	// MaxRuntime is more than a thousand machines can use.
	MaxRuntime = 2_000_000 * time.Hour
)

// Limits bound what an organization's machines use together.
type Limits struct {
	// Creations is how many machines may be made in any CreationWindow.
	Creations      int64
	CreationWindow time.Duration
	// Running and Warm are how many machines may be running, and paused, at once.
	Running, Warm int64
	DiskBytes     int64
	// Runtime is the running time of all machines in a calendar month.
	Runtime time.Duration
}

// NoLimits is what an organization starts with.
var NoLimits = Limits{Creations: None, CreationWindow: time.Minute, Running: None, Warm: None, DiskBytes: None, Runtime: None}

func (l Limits) check() error {
	for _, bound := range []struct {
		what       string
		have, most int64
	}{
		{"creations", l.Creations, maxMachines}, {"running machines", l.Running, maxMachines},
		{"paused machines", l.Warm, maxMachines}, {"bytes on disk", l.DiskBytes, maxDisk},
	} {
		if bound.have < None || bound.have > bound.most {
			return fault.New(fault.Invalid, "the limit on %s must be from 0 to %d, not %d", bound.what, bound.most, bound.have)
		}
	}
	if l.Runtime < None || l.Runtime > MaxRuntime {
		return fault.New(fault.Invalid, "the runtime allowance must be from 0 to %.0f hours", MaxRuntime.Hours())
	}
	if l.CreationWindow < time.Second || l.CreationWindow > maxWindow {
		return fault.New(fault.Invalid, "the window of the creation rate must be from 1 second to %.0f hours", maxWindow.Hours())
	}
	return nil
}

func limitsOf(row store.Limit) Limits {
	l := Limits{
		Creations: row.Creations, CreationWindow: time.Duration(row.CreationWindow) * time.Millisecond,
		Running: row.Running, Warm: row.Warm, DiskBytes: row.DiskBytes, Runtime: None,
	}
	if row.Runtime != None {
		l.Runtime = time.Duration(row.Runtime) * time.Millisecond
	}
	return l
}

func (mt *Meter) loadLimits(ctx context.Context, q *store.Queries) (apply func(), _ error) {
	rows, err := q.AllLimits(ctx)
	return func() {
		mt.mu.Lock()
		defer mt.mu.Unlock()
		for _, o := range mt.orgs {
			o.limits = NoLimits
		}
		for _, row := range rows {
			mt.orgLocked(row.Org).limits = limitsOf(row)
		}
		mt.changed()
	}, err
}

// Limits returns an organization's.
func (mt *Meter) Limits(org string) Limits {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	return mt.orgLocked(org).limits
}

// SetLimits changes an organization's limits, all of them or none.
func (mt *Meter) SetLimits(ctx context.Context, org string, change func(*Limits)) error {
	if err := mt.setting.Lock(ctx); err != nil {
		return err
	}
	defer mt.setting.Unlock()
	l := mt.Limits(org)
	change(&l)
	if err := l.check(); err != nil {
		return err
	}
	row := store.Limit{
		Org: org, Creations: l.Creations, CreationWindow: l.CreationWindow.Milliseconds(),
		Running: l.Running, Warm: l.Warm, DiskBytes: l.DiskBytes, Runtime: None,
	}
	if l.Runtime != None {
		row.Runtime = l.Runtime.Milliseconds()
	}
	ctx = context.WithoutCancel(ctx)
	if err := mt.setting.Write(ctx, func(q *store.Queries) error { return q.PutLimits(ctx, store.PutLimitsParams(row)) }); err != nil {
		return err
	}
	mt.mu.Lock()
	defer mt.mu.Unlock()
	mt.orgLocked(org).limits = limitsOf(row)
	mt.changed()
	return nil
}

// Standing is how an organization stands against its limits.
type Standing struct {
	Limits Limits
	// Creations are those in the present window.
	Creations   int64
	StoredBytes int64
	// Runtime is this month's, which ends at Renews.
	Runtime time.Duration
	Renews  time.Time
	// AllowanceSpent and DiskFull say that those limits have been reached.
	AllowanceSpent, DiskFull bool
}

// Standing returns an organization's.
func (mt *Meter) Standing(org string) Standing {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	return mt.orgLocked(org).standing(mt.now())
}

func (o *org) standing(now int64) Standing {
	return Standing{
		Limits: o.limits, Creations: int64(len(o.creationsInWindow(now))), StoredBytes: o.disk.measured,
		Runtime: time.Duration(min(o.runtimeAt(now), MaxRuntime.Milliseconds())) * time.Millisecond, Renews: timeOf(monthAfter(now)),
		AllowanceSpent: o.allowanceSpent(now), DiskFull: o.diskFull(),
	}
}
