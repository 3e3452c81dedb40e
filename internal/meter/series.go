package meter

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Range is how far back a Series goes, and in which steps.
type Range struct {
	name        string
	step, steps int64
}

var ranges = []Range{{"15m", slotLength, 90}, {"1h", 3 * slotLength, 120}, {"24h", hour, 24}, {"7d", hour, 168}, {"30d", day, 30}}

// ParseRange takes a range's name. An empty one is the shortest.
func ParseRange(name string) (Range, error) {
	i := slices.IndexFunc(ranges, func(r Range) bool { return r.name == cmp.Or(name, ranges[0].name) })
	if i < 0 {
		return Range{}, fault.New(fault.Invalid, "the range can be 15m, 1h, 24h, 7d or 30d, not %.50q", name)
	}
	return ranges[i], nil
}

// Series is a subject's use, step by step.
type Series struct {
	// Since begins the first step, and Until ends the present one.
	Since, Until time.Time
	Step         time.Duration
	// Samples are oldest first. A step that was not measured has none.
	Samples []Sample
	// Now has the latest readings, and no times.
	Now Sample
}

// Sample is one step of a Series.
type Sample struct {
	Start time.Time
	// Length is how much of the step was measured, and Running how much of that the subject ran.
	Length, Running time.Duration
	// CPUs is the mean over Length, and MemoryBytes that over Running.
	CPUs        float64
	MemoryBytes int64
	StoredBytes int64
}

func sampleOf(start, length int64, used load, stored int64) Sample {
	s := Sample{
		Start: timeOf(start), Length: time.Duration(length) * time.Millisecond, Running: time.Duration(min(used.millis, length)) * time.Millisecond,
		CPUs: used.cpu / float64(max(length, used.millis)), StoredBytes: stored,
	}
	if used.millis > 0 {
		s.MemoryBytes = int64(used.memory/float64(used.millis) + 0.5)
	}
	return s
}

// Series returns a subject's use up to the latest readings. Steps shorter than an hour
// are kept only in memory, so they begin with this server.
func (mt *Meter) Series(ctx context.Context, of Subject, r Range) (Series, error) {
	mt.mu.Lock()
	now := mt.now()
	since := floor(now, r.step) - (r.steps-1)*r.step
	s := cmp.Or(mt.orgLocked(of.Org).subjects[of.ID], &subject{})
	series := Series{Since: timeOf(since), Until: timeOf(since + r.steps*r.step), Step: time.Duration(r.step) * time.Millisecond, Now: s.present(now)}
	from := max(since, of.Created.UnixMilli())
	if r.step < hour {
		defer mt.mu.Unlock()
		series.Samples = s.recentSamples(max(from, mt.opened), now, r.step)
		return series, nil
	}
	s.chargeStorage(now)
	mt.mu.Unlock()
	if err := mt.Flush(ctx); err != nil {
		return Series{}, err
	}
	err := mt.cfg.Store.View(ctx, func(q *store.Queries) (err error) {
		series.Samples, err = storedSamples(ctx, q, of, from, now, r.step)
		return err
	})
	return series, err
}

// present has the processor's use over at least the length of a slot, since two
// readings may be only an instant apart.
func (s *subject) present(now int64) Sample {
	sample := Sample{StoredBytes: s.stored}
	for _, t := range s.tabs {
		if t.running && !t.closed {
			sample.MemoryBytes = t.last.MemoryBytes
			if used := s.recent.between(floor(now, slotLength)-slotLength, now); used.millis > 0 {
				sample.CPUs = used.cpu / float64(used.millis)
			}
		}
	}
	return sample
}

func (s *subject) recentSamples(from, to, step int64) (samples []Sample) {
	for start := floor(from, step); start < to; start += step {
		if length := min(start+step, to) - max(start, from); length > 0 {
			samples = append(samples, sampleOf(start, length, s.recent.between(start, start+step), s.recent.storedAt(start+step, s.stored)))
		}
	}
	return samples
}

// storedSamples asks for each bucket by its key. A query for the whole span would go
// through those of every other machine.
func storedSamples(ctx context.Context, q *store.Queries, of Subject, from, to, step int64) (samples []Sample, _ error) {
	for start := floor(from, step); start < to; start += step {
		var buckets []store.UsageBucket
		for at := start; at < min(start+step, to); at += hour {
			found, err := q.UsageAt(ctx, store.UsageAtParams{Org: of.Org, StartAt: at, Subject: of.ID})
			if err != nil {
				return nil, err
			}
			buckets = append(buckets, found...)
		}
		const byteMillis = 1000 << 20 // in a MiB-second
		used, stored := load{}, 0.0
		for _, b := range buckets {
			used.add(load{b.RunningMillis, float64(b.CpuMicros) / 1000, float64(b.MemoryMibSeconds) * byteMillis})
			stored += float64(b.StoredMibSeconds) * byteMillis
		}
		if length := min(start+step, to) - max(start, from); length > 0 && len(buckets) > 0 {
			samples = append(samples, sampleOf(start, length, used, int64(stored/float64(length))))
		}
	}
	return samples, nil
}
