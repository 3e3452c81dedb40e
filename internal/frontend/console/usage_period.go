package console

import (
	"cmp"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

// Longer periods than these, in days, are divided by the month, and refused.
const (
	mostUsageDays   = 92
	longestUsageAge = 3 * 366
)

var usagePeriods = []ui.Option{
	{Value: "24h", Text: "24 hours"}, {Value: "7d", Text: "7 days"}, {Value: "30d", Text: "30 days"},
	{Value: "month", Text: "This month"}, {Value: "last-month", Text: "Last month"},
}

// usagePeriod is in UTC, and does not include until.
type usagePeriod struct {
	// name is one of usagePeriods, or "" for a period between dates.
	name string
	// first and last are its days, as a date field has them.
	first, last  string
	since, until time.Time
	every        string
}

// parseUsagePeriod takes a name, or else the first and the last day. It returns those
// with an error too.
func parseUsagePeriod(name, first, last string, now time.Time) (usagePeriod, error) {
	today := now.UTC().Truncate(24 * time.Hour)
	month, tomorrow := today.AddDate(0, 0, 1-today.Day()), today.AddDate(0, 0, 1)
	p := usagePeriod{name: name, first: first, last: last, every: "day"}
	switch {
	case first != "" || last != "":
		p.name = ""
		err := p.takeDates(today)
		return p, err
	case name == "24h":
		p.until, p.every = now.UTC().Truncate(time.Hour).Add(time.Hour), "hour"
		p.since = p.until.Add(-24 * time.Hour)
	case name == "7d":
		p.since, p.until = tomorrow.AddDate(0, 0, -7), tomorrow
	case name == "30d":
		p.since, p.until = tomorrow.AddDate(0, 0, -30), tomorrow
	case name == "last-month":
		p.since, p.until = month.AddDate(0, -1, 0), month
	default:
		p.name, p.since, p.until = "month", month, month.AddDate(0, 1, 0)
	}
	p.first, p.last = p.since.Format(time.DateOnly), p.until.Add(-1).Format(time.DateOnly)
	return p, nil
}

func (p *usagePeriod) takeDates(today time.Time) error {
	p.last = cmp.Or(p.last, today.Format(time.DateOnly))
	since, firstErr := time.Parse(time.DateOnly, p.first)
	last, lastErr := time.Parse(time.DateOnly, p.last)
	switch days := int(last.Sub(since).Hours()/24) + 1; {
	case firstErr != nil || lastErr != nil || since.Unix() < 0:
		return fault.New(fault.Invalid, "give the first and the last day, such as %s", today.Format(time.DateOnly))
	case days < 1:
		return fault.New(fault.Invalid, "the first day comes after the last; swap them")
	case days > longestUsageAge:
		return fault.New(fault.Invalid, "a period can be at most three years long; choose a later first day")
	case days > mostUsageDays:
		p.every = "month"
	}
	p.since, p.until = since, last.AddDate(0, 0, 1)
	return nil
}

// query has names and values in turn.
func (p usagePeriod) query() []string {
	if p.name != "" {
		return []string{"period", p.name}
	}
	return []string{"since", p.first, "until", p.last}
}

func (p usagePeriod) starts() (starts []time.Time) {
	start, next := p.since, func(t time.Time) time.Time { return t.AddDate(0, 0, 1) }
	switch p.every {
	case "hour":
		next = func(t time.Time) time.Time { return t.Add(time.Hour) }
	case "month":
		start, next = start.AddDate(0, 0, 1-start.Day()), func(t time.Time) time.Time { return t.AddDate(0, 1, 0) }
	}
	for ; start.Before(p.until); start = next(start) {
		starts = append(starts, start)
	}
	return starts
}
