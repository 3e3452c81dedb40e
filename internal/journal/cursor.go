package journal

import (
	"context"
	"slices"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Cursor reads the events of an organization that a reader wants, each once and in
// order. It reads from the database, so a slow reader costs nobody else anything.
type Cursor struct {
	journal *Journal
	org     string
	wanted  func(Event) bool
	// Position is the id of the last event that was read or passed over.
	Position int64
	// fromOldest is set until a reader that asked for all that is kept has begun.
	fromOldest bool
}

// After returns a cursor after the event with that id. With 0 it is before the
// oldest that is kept.
func (j *Journal) After(ctx context.Context, org string, id int64, wanted func(Event) bool) (*Cursor, error) {
	head, err := j.Head(ctx, org)
	if err == nil && id > head {
		err = fault.New(fault.Invalid, "there is no event %d, since the latest is %d; is the id from another organization or server?", id, head)
	}
	return &Cursor{journal: j, org: org, wanted: wanted, Position: id, fromOldest: id == 0}, err
}

// Tail returns a cursor before the latest n events that are wanted.
func (j *Journal) Tail(ctx context.Context, org string, n int, wanted func(Event) bool) (*Cursor, error) {
	head, err := j.Head(ctx, org)
	c := &Cursor{journal: j, org: org, wanted: wanted, Position: head}
	for before := head + 1; n > 0 && err == nil; {
		var rows []store.JournalEvent
		rows, err = j.store.Read.ListJournalEventsBefore(ctx, store.ListJournalEventsBeforeParams{Org: org, Before: before, MaxRows: MaxPage})
		if len(rows) == 0 {
			break
		}
		for _, row := range rows {
			if before = row.ID; n > 0 && wanted(eventOf(row)) {
				c.Position, n = row.ID-1, n-1
			}
		}
	}
	return c, err
}

// Next returns the wanted ones among the next limit events, which may be none, and
// whether more have happened.
func (c *Cursor) Next(ctx context.Context, limit int) (_ []Event, more bool, _ error) {
	page, err := c.journal.EventsAfter(ctx, c.org, c.Position, limit)
	if err != nil {
		return nil, false, err
	}
	if page.Expired > 0 && !c.fromOldest {
		return nil, false, fault.New(fault.Gone, "the events from %d to %d are no longer kept; go on after %[2]d", c.Position+1, c.Position+page.Expired)
	}
	c.Position, c.fromOldest = c.Position+page.Expired+int64(len(page.Events)), false
	return slices.DeleteFunc(page.Events, func(e Event) bool { return !c.wanted(e) }), c.Position < page.Head, nil
}
