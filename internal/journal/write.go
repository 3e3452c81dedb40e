package journal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// maxBatch bounds the records of each kind in a transaction, for which machines'
// own writes have to wait.
const maxBatch = 256

// Lost is the operation and the type of the records that stand for lost ones.
const Lost = "journal.dropped"

// Flush returns once all that was queued before it is on the disk.
func (j *Journal) Flush(ctx context.Context) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	if len(j.entries) <= maxQueued && len(j.events) <= maxQueued { // or the last confession still waits
		j.confessLocked()
	}
	entries, events := j.entries, j.events
	j.mu.Unlock()
	for len(entries)+len(events) > 0 {
		n, m := min(len(entries), maxBatch), min(len(events), maxBatch)
		if err := j.write(context.WithoutCancel(ctx), entries[:n], events[:m]); err != nil {
			return err
		}
		j.written(n, events[:m])
		entries, events = entries[n:], events[m:]
	}
	return nil
}

// write waits for the disk outside its transaction, which would hold up every resume.
// ctx must not end: a commit that was interrupted might have happened, and would then
// be repeated.
func (j *Journal) write(ctx context.Context, entries []Entry, events []Event) error {
	j.unsynced.Lock()
	defer j.unsynced.Unlock()
	if err := j.store.WriteQuickly(ctx, func(q *store.Queries) error { return j.insert(ctx, q, entries, events) }); err != nil {
		return err
	}
	if err := j.sync(); err != nil {
		j.log.Error("the latest audit entries and events are stored, but a power cut may undo that", "error", err)
	}
	return nil
}

// confessLocked queues a record of each loss, in the log that lacks the records.
func (j *Journal) confessLocked() {
	for org, lost := range j.lost {
		if lost.entries > 0 {
			j.entries = append(j.entries, Entry{Time: time.Now(), Org: org, Operation: Lost, Outcome: Failed, Count: lost.entries})
		}
		if lost.events > 0 {
			j.events = append(j.events, Event{
				Time: time.Now(), Org: org, Type: Lost, Detail: Detail{"count": strconv.Itoa(lost.events)},
				Message: fmt.Sprintf("%d events were lost, because the database did not keep up", lost.events),
			})
		}
	}
	clear(j.lost)
}

// written takes a batch off the queues, and wakes its readers.
func (j *Journal) written(entries int, events []Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries, j.events = j.entries[entries:], j.events[len(events):]
	for _, e := range events {
		j.wakeLocked(e.Org)
	}
}

func (j *Journal) wakeLocked(org string) {
	if changed := j.changed[org]; changed != nil {
		close(changed)
		delete(j.changed, org)
	}
}

// share is an organization's part of a batch.
type share struct {
	entries []Entry
	events  []Event
}

func (j *Journal) insert(ctx context.Context, q *store.Queries, entries []Entry, events []Event) error {
	shares := map[string]share{}
	for _, e := range entries {
		s := shares[e.Org]
		shares[e.Org] = share{append(s.entries, e), s.events}
	}
	for _, e := range events {
		s := shares[e.Org]
		shares[e.Org] = share{s.entries, append(s.events, e)}
	}
	for _, org := range slices.Sorted(maps.Keys(shares)) {
		err := shares[org].insert(ctx, q, org)
		if errors.Is(err, store.ErrNotFound) {
			err = j.orphaned(shares[org]).insert(ctx, q, store.DefaultOrg)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// orphaned moves the entries of an organization that does not exist to the default
// one, which is the operator's. Its events have nobody left to read them.
func (j *Journal) orphaned(s share) (moved share) {
	for _, e := range s.entries {
		detail := Detail{"org": e.Org}
		maps.Copy(detail, e.Detail)
		e.Org, e.Detail = store.DefaultOrg, detail
		moved.entries = append(moved.entries, e)
	}
	for _, e := range s.events {
		j.log.Info("an event's organization is gone", e.attrs()...)
	}
	return moved
}

func (s share) insert(ctx context.Context, q *store.Queries, org string) error {
	entries, events := int64(len(s.entries)), int64(len(s.events))
	head, err := q.AdvanceJournal(ctx, store.AdvanceJournalParams{Org: org, Audit: entries, Events: events})
	if err != nil {
		return err
	}
	for i, e := range s.entries {
		if err := q.InsertAuditEntry(ctx, e.row(head.Audit-entries+int64(i)+1)); err != nil {
			return err
		}
	}
	for i, e := range s.events {
		if err := q.InsertJournalEvent(ctx, e.row(head.Events-events+int64(i)+1)); err != nil {
			return err
		}
	}
	return nil
}
