package journal

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/store"
)

const (
	// expiryPeriod also passes before the first deletion, which leaves time to mend a
	// server that was started with the wrong setting.
	expiryPeriod = 10 * time.Minute
	// maxEvents bounds an organization's events, whatever their age.
	maxEvents = 1_000_000
)

// Retention is how long records are kept. Zero means for ever.
type Retention struct{ Audit, Events time.Duration }

// Expire deletes the records that grow too old, until ctx ends.
func (j *Journal) Expire(ctx context.Context, keep Retention) {
	for ticks := time.Tick(expiryPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case now := <-ticks:
			if err := j.expire(ctx, keep, now); err != nil && ctx.Err() == nil {
				j.log.Error("cannot delete old audit entries and events", "error", err)
			}
		}
	}
}

// expire deletes only from the start of a log, so that what is left has no holes.
func (j *Journal) expire(ctx context.Context, keep Retention, now time.Time) error {
	heads, err := j.store.Read.ListJournalHeads(ctx)
	for _, head := range heads {
		err = errors.Join(err, j.expireEntries(ctx, head, cutoff(now, keep.Audit)), j.expireEvents(ctx, head, cutoff(now, keep.Events)))
	}
	return err
}

func cutoff(now time.Time, keep time.Duration) int64 {
	if keep == 0 {
		return 0
	}
	return now.Add(-keep).UnixMilli()
}

func (j *Journal) expireEntries(ctx context.Context, head store.JournalHead, cutoff int64) error {
	first, err := j.store.Read.FirstAuditEntrySince(ctx, store.FirstAuditEntrySinceParams{Org: head.Org, CreatedAt: cutoff})
	if errors.Is(err, store.ErrNotFound) {
		first = head.Audit + 1
	} else if err != nil {
		return err
	}
	return j.deleteInBatches(ctx, func(q *store.Queries) (int64, error) {
		return q.DeleteAuditEntries(ctx, store.DeleteAuditEntriesParams{Org: head.Org, Before: first, MaxRows: maxBatch})
	})
}

func (j *Journal) expireEvents(ctx context.Context, head store.JournalHead, cutoff int64) error {
	first, err := j.store.Read.FirstJournalEventSince(ctx, store.FirstJournalEventSinceParams{Org: head.Org, CreatedAt: cutoff})
	if errors.Is(err, store.ErrNotFound) {
		first = head.Events + 1
	} else if err != nil {
		return err
	}
	first = max(first, head.Events+1-maxEvents)
	return j.deleteInBatches(ctx, func(q *store.Queries) (int64, error) {
		return q.DeleteJournalEvents(ctx, store.DeleteJournalEventsParams{Org: head.Org, Before: first, MaxRows: maxBatch})
	})
}

func (j *Journal) deleteInBatches(ctx context.Context, batch func(*store.Queries) (int64, error)) (err error) {
	for deleted := int64(maxBatch); deleted == maxBatch && err == nil; {
		err = j.store.WriteQuickly(ctx, func(q *store.Queries) (err error) {
			deleted, err = batch(q)
			return err
		})
	}
	return err
}
