package machine

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

const quickSurvey = 100 * time.Millisecond

// Stats is what a machine uses, now and over a span of time.
type Stats struct {
	Machine Info
	meter.Series
	// MemoryLimit is what its commands may use together.
	MemoryLimit int64
	// DiskUsed is how much of its disk holds data.
	DiskUsed int64
}

// Stats reads the host's counters. It does not wake the machine, wait for it, or count
// as its use.
func (mg *Manager) Stats(ctx context.Context, ref Ref, span string) (Stats, error) {
	within, err := meter.ParseRange(span)
	if err != nil {
		return Stats{}, err
	}
	m, err := mg.find(ref)
	if err != nil {
		return Stats{}, err
	}
	m.mu.Lock()
	row, r := m.row, m.run
	m.mu.Unlock()
	if r != nil {
		r.withTab(func(tab *meter.Tab) { tab.Record(r.reading()) })
	}
	if mg.surveyorOf(row.Org).worthRepeating(time.Now(), r != nil, store.TimeOf(row.UpdatedAt)) {
		if err := mg.measure(ctx, row.Org, false); err != nil {
			return Stats{}, err
		}
	}
	series, err := mg.cfg.Meter.Series(ctx, chargedTo(row), within)
	return Stats{Machine: infoOf(row), Series: series, MemoryLimit: memoryLimit(row), DiskUsed: mg.cfg.Pool.Allocated(row.Disk)}, err
}

// worthRepeating reports whether Stats should wait for a survey: the machine's space may
// have changed since the last, which was quick and has had its rest. Charts ask every few
// seconds, so a large organization's make do with the surveys that come by themselves.
func (s *surveyor) worthRepeating(now time.Time, live bool, changed time.Time) bool {
	if !s.mu.TryLock() {
		return false // one is under way, and may be long
	}
	defer s.mu.Unlock()
	age := now.Sub(s.began)
	behind := !changed.Before(s.began.Truncate(time.Millisecond)) || live && age >= readInterval/2
	return behind && s.took < quickSurvey && age >= surveyRest*s.took
}
