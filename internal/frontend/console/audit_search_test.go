package console

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/client"
)

// longLog has the entries first to last, one a minute, and counts those that it looks at.
// The machine rare has every hundred thousandth.
type longLog struct{ first, last, looked int64 }

func timeOfEntry(id int64) time.Time { return time.Unix(60*id, 0) }

func (l *longLog) read(_ context.Context, o client.AuditOptions) (page client.AuditPage, _ error) {
	for id := min(cmp.Or(o.Before, l.last+1)-1, l.last); id > o.After && id >= l.first && len(page.Entries) < o.Limit; id-- {
		l.looked++
		at := timeOfEntry(id)
		if (o.Machine == "" || id%100_000 == 0) && !at.Before(o.Since) && (o.Until.IsZero() || at.Before(o.Until)) {
			page.Entries = append(page.Entries, client.AuditEntry{ID: id, Time: at})
		}
	}
	return page, nil
}

func TestAuditPagesReadLittleOfALongLogAndMissNothing(t *testing.T) {
	between := func(from, to int64) (ids []int64) {
		for id := to; id >= from; id-- {
			ids = append(ids, id)
		}
		return ids
	}
	for name, c := range map[string]struct {
		log     longLog
		options client.AuditOptions
		want    []int64
		pages   int
	}{
		"an empty log":     {longLog{first: 1}, client.AuditOptions{}, nil, 1},
		"exactly two":      {longLog{first: 1, last: 100}, client.AuditOptions{}, between(1, 100), 2},
		"what has expired": {longLog{first: 900_000, last: 900_060}, client.AuditOptions{}, between(900_000, 900_060), 2},
		"a rare machine":   {longLog{first: 1, last: 450_000}, client.AuditOptions{Machine: "rare"}, []int64{400_000, 300_000, 200_000, 100_000}, 3},
		"the last minutes": {longLog{first: 1, last: 1e6}, client.AuditOptions{Since: timeOfEntry(999_990)}, between(999_990, 1e6), 1},
		"long ago, across two stretches": {
			longLog{first: 1, last: 1e6}, client.AuditOptions{Since: timeOfEntry(49_990), Until: timeOfEntry(50_011)}, between(49_990, 50_010), 1,
		},
	} {
		var got []int64
		pages := 0
		for o := c.options; pages == 0 || o.Before != 0; pages++ {
			c.log.looked = 0
			found, err := searchAudit(t.Context(), c.log.read, o)
			if err != nil || c.log.looked > auditStretches*auditStretch+100 {
				t.Fatalf("%s: a page looked at %d entries: %v", name, c.log.looked, err)
			}
			if short := found.next != 0 && len(found.entries) < auditPageSize; short == found.stoppedAt.IsZero() {
				t.Errorf("%s: a page of %d entries stopped at %v", name, len(found.entries), found.stoppedAt)
			}
			for _, e := range found.entries {
				got = append(got, e.ID)
			}
			o.Before = found.next
		}
		if !slices.Equal(got, c.want) || pages != c.pages {
			t.Errorf("%s: got %v in %d pages, want %v in %d", name, got, pages, c.want, c.pages)
		}
	}
}

func TestAuditDaysAreTheBrowsers(t *testing.T) {
	f := &form{values: url.Values{"period": {betweenDays}, "from": {"2026-03-29"}, "to": {"2026-03-29"}, "zone": {"Europe/Berlin"}}}
	o := readAuditOptions(f, time.Time{})
	if got := o.Since.UTC().Format(time.DateTime); f.err != nil || got != "2026-03-28 23:00:00" || o.Until.Sub(o.Since) != 23*time.Hour {
		t.Errorf("the day on which the clocks go forward is from %s to %s: %v", got, o.Until, f.err)
	}
}
