package meter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// Usage is kept by the hour for keptHourlyDays, and then by the day.
const (
	keptHourlyDays = 14
	keptDays       = 400
)

// A transaction takes at most batchSize subjects or buckets, and batchPause lets
// others have the database between two.
const (
	batchSize  = 50
	batchPause = 2 * time.Millisecond
)

// entry is what a subject has to write, at one instant.
type entry struct {
	subject  *subject
	row      store.PutUsageSubjectParams
	usage    map[int64]Amounts
	readings []store.PutUsageReadingParams
	closed   []*Tab
}

// Urgent reports whether something has ended since the last Flush. The next server
// could not recover its usage from the host.
func (mt *Meter) Urgent() bool {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	return mt.urgent
}

// Flush writes what has been charged. After a failure that waits for the next one.
func (mt *Meter) Flush(ctx context.Context) error {
	mt.flushing.Lock()
	defer mt.flushing.Unlock()
	ctx = context.WithoutCancel(ctx) // a commit that is cut short might count twice
	dirty, ended := mt.takeDirty()
	for first := true; len(dirty)+len(ended) > 0; first = false {
		if !first {
			time.Sleep(batchPause)
		}
		n := min(len(dirty), batchSize)
		entries := mt.takeEntries(dirty[:n])
		var orgs []string
		// A power cut that undoes this ends the runs too, and costs their last seconds.
		err := mt.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) (err error) {
			if orgs, err = q.MeteredOrgs(ctx); err != nil {
				return err
			}
			for _, e := range entries {
				if err := e.write(ctx, q, slices.Contains(orgs, e.row.Org)); err != nil {
					return err
				}
			}
			for _, run := range ended {
				if err := q.DeleteUsageReading(ctx, run); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			mt.putBack(entries, ended)
			return fmt.Errorf("record usage: %w", err)
		}
		mt.written(entries)
		for _, e := range entries {
			if !slices.Contains(orgs, e.row.Org) {
				mt.Forget(e.row.Org)
			}
		}
		dirty, ended = dirty[n:], nil
	}
	return nil
}

func (mt *Meter) takeDirty() (dirty []*subject, ended []string) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	now := mt.now()
	for _, o := range mt.orgs {
		for _, s := range o.subjects {
			if s.storedAt < floor(now, hour) {
				s.chargeStorage(now)
			}
			if s.dirty {
				dirty = append(dirty, s)
			}
		}
	}
	ended, mt.ended, mt.urgent = mt.ended, nil, false
	return dirty, ended
}

func (mt *Meter) takeEntries(subjects []*subject) []entry {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	entries := make([]entry, len(subjects))
	for i, s := range subjects {
		e := entry{subject: s, row: s.row(mt.cfg.Store.Node()), usage: s.unwritten}
		for _, t := range s.tabs {
			if t.closed {
				e.closed = append(e.closed, t)
			} else {
				e.readings = append(e.readings, t.row())
			}
		}
		entries[i], s.unwritten, s.dirty = e, nil, false
	}
	return entries
}

func (e entry) write(ctx context.Context, q *store.Queries, orgExists bool) error {
	for _, t := range e.closed {
		if err := q.DeleteUsageReading(ctx, t.run); err != nil {
			return err
		}
	}
	if !orgExists {
		return nil
	}
	for _, reading := range e.readings {
		if err := q.PutUsageReading(ctx, reading); err != nil {
			return err
		}
	}
	for start, a := range e.usage {
		err := q.AddUsage(ctx, store.AddUsageParams{
			Org: e.row.Org, StartAt: start, Span: hour, Subject: e.row.ID,
			RunningMillis: a.RunningMillis, CpuMicros: a.CPUMicros, MemoryMibSeconds: a.MemoryMiBSeconds, StoredMibSeconds: a.StoredMiBSeconds,
			WrittenBytes: a.WrittenBytes, SentBytes: a.SentBytes, ReceivedBytes: a.ReceivedBytes,
		})
		if err != nil {
			return err
		}
	}
	return q.PutUsageSubject(ctx, e.row)
}

func (mt *Meter) putBack(entries []entry, ended []string) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	for _, e := range entries {
		s := e.subject
		if s.dirty = true; s.unwritten == nil {
			s.unwritten = map[int64]Amounts{}
		}
		for start, a := range e.usage {
			s.unwritten[start] = s.unwritten[start].plus(a)
		}
	}
	mt.ended = append(mt.ended, ended...)
}

// written lets go of what has ended.
func (mt *Meter) written(entries []entry) {
	mt.mu.Lock()
	defer mt.mu.Unlock()
	for _, e := range entries {
		e.subject.tabs = slices.DeleteFunc(e.subject.tabs, func(t *Tab) bool { return slices.Contains(e.closed, t) })
	}
}

// Tidy merges old hours into days, and deletes the days that are no longer kept.
func (mt *Meter) Tidy(ctx context.Context) error {
	today := floor(mt.now(), day)
	oldest := today - keptDays*day
	for _, old := range []store.TakeOldUsageParams{
		{Span: hour, StartAt: today - keptHourlyDays*day, Limit: batchSize},
		{Span: day, StartAt: oldest, Limit: batchSize},
	} {
		for more := true; more; time.Sleep(batchPause) {
			err := mt.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
				buckets, err := q.TakeOldUsage(ctx, old)
				for _, b := range buckets {
					if b.StartAt, b.Span = floor(b.StartAt, day), day; err == nil && b.StartAt >= oldest {
						err = q.AddUsage(ctx, store.AddUsageParams(b))
					}
				}
				more = len(buckets) == batchSize
				return err
			})
			if err != nil {
				return err
			}
		}
	}
	return mt.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		return errors.Join(q.DeleteUsageSubjects(ctx, oldest), q.DeleteCreationsUpTo(ctx, mt.now()-maxWindow.Milliseconds()))
	})
}
