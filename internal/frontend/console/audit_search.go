package console

import (
	"context"
	"time"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

// The log has no index but its ids, so a search that finds little reads all of it. A page
// therefore reads a few stretches, and says where it stopped.
const (
	auditPageSize  = 50
	auditStretch   = 25_000
	auditStretches = 8
	// auditDisorder is far more than an entry's time can be out of order, short of a clock
	// that was set wrongly.
	auditDisorder = 24 * time.Hour
)

// auditFinds is a page of a search, latest first.
type auditFinds struct {
	entries []client.AuditEntry
	// next is the Before of the page after, or 0 if there is none.
	next int64
	// stoppedAt is set if the page is short only because the search has not gone on.
	stoppedAt time.Time
}

type auditReader func(context.Context, client.AuditOptions) (client.AuditPage, error)

// below returns the latest entry below an id, or with 0 of all. Its ID is 0 if there is none.
func (read auditReader) below(ctx context.Context, id int64) (client.AuditEntry, error) {
	page, err := read(ctx, client.AuditOptions{Before: id, Limit: 1})
	if len(page.Entries) == 0 {
		return client.AuditEntry{}, err
	}
	return page.Entries[0], err
}

func searchAudit(ctx context.Context, read auditReader, o client.AuditOptions) (found auditFinds, _ error) {
	top, err := read.below(ctx, o.Before)
	if err != nil {
		return found, err
	}
	for left := auditStretches; left > 0; {
		o.Before, o.After, o.Limit = top.ID+1, max(top.ID-auditStretch, 0), auditPageSize+1-len(found.entries)
		if top, err = read.below(ctx, o.After+1); err != nil {
			return found, err
		}
		if !o.Until.IsZero() && top.Time.After(o.Until.Add(auditDisorder)) {
			continue // all of this stretch is too late
		}
		page, err := read(ctx, o)
		if page.Warning != "" && len(found.entries) == 0 {
			return found, fault.New(fault.Invalid, "%s", page.Warning)
		}
		if found.entries = append(found.entries, page.Entries...); len(found.entries) > auditPageSize {
			found.entries, found.next = found.entries[:auditPageSize], found.entries[auditPageSize-1].ID
			return found, nil
		}
		if err != nil || top.ID == 0 || top.Time.Add(auditDisorder).Before(o.Since) {
			return found, err
		}
		left--
	}
	found.next, found.stoppedAt = top.ID+1, top.Time
	return found, nil
}
