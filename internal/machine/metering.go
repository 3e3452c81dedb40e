package machine

import (
	"context"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/process"
	"github.com/roostvm/roost/internal/store"
)

const (
	// readInterval is how often runs are read, and their usage written. It bounds what
	// the server's death loses of that which the host does not count.
	readInterval = 10 * time.Second
	// finalInterval is the same for the last reading of a run.
	finalInterval = 500 * time.Millisecond
)

// runMeter takes a run's readings, one at a time.
type runMeter struct {
	mu  sync.Mutex
	tab *meter.Tab // nil before the run is a machine's, and from its last reading
}

func chargedTo(row store.Machine) meter.Subject {
	if hidden(row.Name) {
		return meter.Subject{Org: row.Org, ID: string(meter.Builds), Kind: meter.Builds}
	}
	return meter.Subject{
		Org: row.Org, ID: row.ID, Kind: meter.Machine, Name: row.Name, Labels: decode[[]string](row.Labels), Created: store.TimeOf(row.CreatedAt),
	}
}

// startMetering begins with a run that the record names, new or adopted.
func (m *machine) startMetering(r *run) {
	r.metered.mu.Lock()
	defer r.metered.mu.Unlock()
	r.metered.tab = m.mg.cfg.Meter.OpenTab(chargedTo(m.row), r.name, m.state() == Running, store.TimeOf(m.row.LastRunningAt))
}

// endLostRun ends a run that died while the server was away. Its cgroup and its
// mounts may still tell what it used, though not for how long.
func (m *machine) endLostRun(ctx context.Context, r *run) error {
	r.metered.tab = m.mg.cfg.Meter.OpenTab(chargedTo(m.row), r.name, false, time.Time{})
	return r.endMetered(ctx)
}

// endMetered is end, after a last reading.
func (r *run) endMetered(ctx context.Context) error {
	r.metered.mu.Lock()
	tab := r.metered.tab
	if r.metered.tab = nil; tab != nil {
		tab.Switch(r.reading(), false)
		defer tab.Close()
	}
	r.metered.mu.Unlock()
	return r.end(ctx)
}

// meterAs charges for the run up to now, and from now on as running or not.
func (r *run) meterAs(running bool) {
	r.withTab(func(tab *meter.Tab) {
		if !running {
			tab.Switch(r.reading(), false)
			return
		}
		// A resume waits for this, and needs only where the processor's time starts from.
		cpu, _ := r.spec.Cgroup.CPUTime()
		tab.Switch(meter.Reading{CPU: cpu}, true)
	})
}

func (r *run) withTab(f func(*meter.Tab)) {
	r.metered.mu.Lock()
	defer r.metered.mu.Unlock()
	if r.metered.tab != nil {
		f(r.metered.tab)
	}
}

// reading asks only the host's kernel. What it cannot read, as of a runtime that
// has just ended, stays zero.
func (r *run) reading() (got meter.Reading) {
	got.CPU, _ = r.spec.Cgroup.CPUTime()
	got.MemoryBytes, _ = r.spec.Cgroup.MemoryHeld()
	switch {
	case !r.boundary.Virtual: // the process's own count would take in the saves of its memory
		got.WrittenBytes = r.overlay.WrittenWith(r.volumes)
	case r.instance != nil && !r.ended():
		_, got.WrittenBytes, _ = process.DiskIO(r.instance.PID())
	}
	if r.gateway != nil {
		stats := r.gateway.Stats()
		got.SentBytes, got.ReceivedBytes = stats.Sent, stats.Received
	}
	return got
}

// readMeters reads the runs whose tabs are wanted.
func (mg *Manager) readMeters(wanted func(*meter.Tab) bool) {
	live, _ := mg.observe()
	for _, o := range live {
		o.run.withTab(func(tab *meter.Tab) {
			if wanted(tab) {
				tab.Record(o.run.reading())
			}
		})
	}
}

func everyTab(*meter.Tab) bool { return true }

// watchUsage leaves the last readings for whoever closes the meter to write.
func (mg *Manager) watchUsage() {
	mt := mg.cfg.Meter
	mt.Adopted()
	var readAt time.Time
	failing := false
	mg.patrol(finalInterval, func() time.Duration {
		if time.Since(readAt) >= readInterval-finalInterval/2 {
			readAt = time.Now()
			mg.readMeters((*meter.Tab).Astir)
		} else if !mt.Urgent() {
			return readInterval - time.Since(readAt)
		}
		err := mt.Flush(mg.closing)
		if err != nil && !failing {
			mg.cfg.Log.Error("the usage waits in memory", "error", err)
		}
		failing = err != nil
		return readInterval - time.Since(readAt)
	})
	mg.readMeters(everyTab)
}

// Report says what was used, up to this instant. It wakes no machine.
func (mg *Manager) Report(ctx context.Context, q meter.Query) (meter.Report, error) {
	mg.readMeters(everyTab)
	for _, org := range q.Orgs {
		if err := mg.measure(ctx, org, false); err != nil {
			return meter.Report{}, err
		}
	}
	return mg.cfg.Meter.Report(ctx, q)
}
