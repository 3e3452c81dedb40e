package journal

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// MaxPage is the most records that one call returns.
const MaxPage = 1000

// maxScan bounds the entries that one query looks through. The database has few
// connections, and a search of a long log must leave them to machines in between.
const maxScan = 5000

// Filter selects audit entries. A zero field selects all.
type Filter struct {
	// Machine is the one that was acted on, or that acted.
	Machine string
	// User is an email address or an id, and Token a name or an id.
	User, Token string
	// Operation is one, or the first words of some: file stands for file.read too.
	Operation string
	Outcome   Outcome
	// Via is the way in.
	Via string
	// Since is inclusive, and Until is not.
	Since, Until time.Time
	// Before is the last id of the page before. Only ids above After are looked at.
	Before, After int64
	Limit         int
}

// Entries returns a page of an organization's audit log, newest first, and whether
// there is more.
func (j *Journal) Entries(ctx context.Context, org string, f Filter) (_ []Entry, more bool, _ error) {
	if !slices.Contains([]Outcome{"", OK, Started, Refused, Failed}, f.Outcome) {
		return nil, false, fault.New(fault.Invalid, "an outcome is ok, started, refused or failed, not %.50q", f.Outcome)
	}
	if !f.Until.IsZero() && f.Until.Before(f.Since) {
		return nil, false, fault.New(fault.Invalid, "the period must begin before it ends, and this one is from %s to %s",
			f.Since.Format(time.RFC3339), f.Until.Format(time.RFC3339))
	}
	j.catchUp(ctx)
	head, err := j.head(ctx, org)
	if err != nil {
		return nil, false, err
	}
	limit := min(cmp.Or(f.Limit, MaxPage), MaxPage)
	query := store.ListAuditEntriesParams{
		Org: org, Before: min(cmp.Or(f.Before, math.MaxInt64), head.Audit+1), Since: f.Since.UnixMilli(), Until: math.MaxInt64,
		Machine: f.Machine, Person: strings.ToLower(f.User), Token: f.Token, Outcome: string(f.Outcome), Via: strings.ToLower(f.Via),
		Lowest: min(f.After, head.Audit) + 1, MaxRows: int32(limit + 1),
	}
	if !f.Until.IsZero() {
		query.Until = f.Until.UnixMilli()
	}
	if stem := stemOf(f.Operation); stem != "" {
		query.Operation = stem + "."
	}
	rows, err := j.search(ctx, query)
	entries := make([]Entry, min(len(rows), limit))
	for i := range entries {
		entries[i] = entryOf(rows[i])
	}
	return entries, len(rows) > limit, err
}

// search runs the query on one stretch of the log after another, down to its Lowest.
func (j *Journal) search(ctx context.Context, query store.ListAuditEntriesParams) (found []store.AuditEntry, _ error) {
	oldest, err := j.store.Read.FirstAuditEntrySince(ctx, store.FirstAuditEntrySinceParams{Org: query.Org, CreatedAt: math.MinInt64})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	oldest = max(oldest, query.Lowest)
	for err == nil && query.Before > oldest && query.MaxRows > 0 {
		var rows []store.AuditEntry
		query.Lowest = max(query.Before-maxScan, oldest)
		rows, err = j.store.Read.ListAuditEntries(ctx, query)
		found, query.Before, query.MaxRows = append(found, rows...), query.Lowest, query.MaxRows-int32(len(rows))
	}
	return found, err
}

// catchUp lets a reader see what has just happened. If the database takes no
// writes, the writer says so, and what is stored can still be read.
func (j *Journal) catchUp(ctx context.Context) { _ = j.Flush(ctx) }

// Head returns the id of an organization's latest event, or 0.
func (j *Journal) Head(ctx context.Context, org string) (int64, error) {
	j.catchUp(ctx)
	head, err := j.head(ctx, org)
	return head.Events, err
}

// head returns the last ids that are on the disk. No reader goes beyond them.
func (j *Journal) head(ctx context.Context, org string) (store.JournalHead, error) {
	j.unsynced.RLock()
	defer j.unsynced.RUnlock()
	head, err := j.store.Read.GetJournalHead(ctx, org)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return head, err
}

// Page is the events that follow a cursor.
type Page struct {
	Events []Event
	// Expired counts those between the cursor and Events that are no longer kept.
	Expired int64
	// Head is the id of the latest event.
	Head int64
}

// EventsAfter returns at most limit events, oldest first.
func (j *Journal) EventsAfter(ctx context.Context, org string, after int64, limit int) (Page, error) {
	heads, err := j.head(ctx, org)
	head := heads.Events
	if err != nil || head <= after {
		return Page{Head: head}, err
	}
	rows, err := j.store.Read.ListJournalEvents(ctx, store.ListJournalEventsParams{Org: org, After: after, MaxRows: int32(limit)})
	if err != nil {
		return Page{}, err
	}
	rows = slices.DeleteFunc(rows, func(row store.JournalEvent) bool { return row.ID > head })
	page := Page{Expired: head - after, Head: head}
	for _, row := range rows {
		page.Events = append(page.Events, eventOf(row))
	}
	if len(rows) > 0 {
		page.Expired = rows[0].ID - after - 1
	}
	return page, nil
}

// Changed returns a channel that is closed once the organization has a new event.
// Take it before reading, or an event could come in between.
func (j *Journal) Changed(org string) <-chan struct{} {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.changed[org] == nil {
		j.changed[org] = make(chan struct{})
	}
	return j.changed[org]
}
