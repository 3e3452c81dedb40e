package meter

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// maxSums bounds the memory that a report takes.
const maxSums = 500_000

// lastDay keeps a period that has been widened within the years that JSON can hold.
var lastDay = time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)

// Step is how a report divides its period. The zero value leaves it whole.
type Step string

// The steps, which follow the calendar in UTC.
const (
	Hourly  Step = "hour"
	Daily   Step = "day"
	Monthly Step = "month"
)

// Query asks for a report.
type Query struct {
	Orgs []string
	// Since and Until are widened to whole buckets. They default to the present month.
	Since, Until time.Time
	Every        Step
	// ByOrg gives lines for organizations, in place of their subjects.
	ByOrg bool
	// Includes chooses the subjects that count. Nil means all.
	Includes func(Subject) bool
}

// Report is what was used in a period.
type Report struct {
	Since, Until time.Time
	// Lines are in order of time, organization, kind and name.
	Lines []Line
	Total Amounts
	// StoredBytes is what the subjects that count store now.
	StoredBytes int64
}

// Line is the usage of a subject, or of an organization if it has only Org.
type Line struct {
	Subject
	// Start is zero in a report without a step.
	Start time.Time
	Amounts
	// StoredBytes is what it stores now. It is zero in a report with a step.
	StoredBytes int64
}

// period returns the query's bounds, and the length of the sums that make its steps.
func (q Query) period(now int64) (since, until, step int64, err error) {
	since, until = q.Since.UnixMilli(), q.Until.UnixMilli()
	if q.Until.IsZero() {
		until = max(monthAfter(now), monthAfter(max(since, 0)))
	}
	if q.Since.IsZero() {
		since = monthOf(min(now, until-1))
	}
	if since >= until {
		return 0, 0, 0, fault.New(fault.Invalid, "the period must begin before it ends, and this one is from %s to %s",
			timeOf(since).Format(time.RFC3339), timeOf(until).Format(time.RFC3339))
	}
	hourlyFrom := floor(now, day) - keptHourlyDays*day
	bucket := func(at int64) int64 {
		if at < hourlyFrom {
			return day
		}
		return hour
	}
	since, until = max(since, 0), min(max(until, 1), lastDay.UnixMilli())
	since = min(since, until-1)
	since, until = floor(since, bucket(since)), floor(until-1, bucket(until-1))+bucket(until-1)
	switch q.Every {
	case "":
		step = math.MaxInt64
	case Daily, Monthly:
		step = day
	case Hourly:
		if step = hour; since < hourlyFrom && q.Since.IsZero() && until > hourlyFrom {
			since = hourlyFrom
		} else if since < hourlyFrom {
			err = fault.New(fault.Invalid, "usage is kept by the hour for %d days; begin on %s or later, or go by the day",
				keptHourlyDays, timeOf(hourlyFrom).Format(time.DateOnly))
		}
	default:
		err = fault.New(fault.Invalid, "usage can be divided by hour, day or month, not %.50q", q.Every)
	}
	return since, until, step, err
}

// Report adds up the usage, up to the latest readings.
func (mt *Meter) Report(ctx context.Context, q Query) (Report, error) {
	now := mt.now()
	since, until, step, err := q.period(now)
	if err != nil {
		return Report{}, err
	}
	mt.mu.Lock()
	for _, org := range q.Orgs {
		for _, s := range mt.orgLocked(org).subjects {
			s.chargeStorage(now)
		}
	}
	mt.mu.Unlock()
	if err := mt.Flush(ctx); err != nil {
		return Report{}, err
	}
	r := Report{Since: timeOf(since), Until: timeOf(until)}
	for _, org := range q.Orgs {
		room := maxSums - len(r.Lines)
		sums, err := mt.cfg.Store.Read.SumUsage(ctx, store.SumUsageParams{Org: org, Since: since, Until: until, Step: step, MaxRows: int32(room + 1)})
		if err != nil {
			return Report{}, err
		}
		if len(sums) > room {
			return Report{}, fault.New(fault.TooLarge, "the report would add up more than %d lines; choose a shorter period, or a longer step", maxSums)
		}
		// These come second, so that each sum finds its subject.
		subjects, err := mt.cfg.Store.Read.ListUsageSubjects(ctx, store.ListUsageSubjectsParams{Org: org, DeletedAt: since})
		if err != nil {
			return Report{}, err
		}
		r.add(q, subjects, sums)
	}
	slices.SortFunc(r.Lines, func(a, b Line) int {
		return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Org, b.Org), slices.Index(kinds, a.Kind)-slices.Index(kinds, b.Kind),
			cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID))
	})
	return r, nil
}

// kinds are in the order of a report.
var kinds = []Kind{Machine, Builds, Volume, Image}

// ofAllNodes joins the rows that nodes have of one subject. It is as the node that had it last
// describes it.
func ofAllNodes(rows []store.UsageSubject) map[string]store.UsageSubject {
	joined := map[string]store.UsageSubject{}
	until := func(row store.UsageSubject) int64 { return cmp.Or(row.DeletedAt, math.MaxInt64) }
	for _, row := range rows {
		other, ok := joined[row.ID]
		stored := row.StoredBytes + other.StoredBytes
		if ok && until(other) > until(row) {
			row = other
		}
		row.StoredBytes = stored
		joined[row.ID] = row
	}
	return joined
}

// add takes in one organization.
func (r *Report) add(q Query, subjects []store.UsageSubject, sums []store.SumUsageRow) {
	type key struct {
		id    string
		start int64
	}
	included, stored, lines := map[string]Subject{}, map[string]int64{}, map[key]Line{}
	for _, row := range ofAllNodes(subjects) {
		s := subjectOf(row)
		if q.Includes != nil && !q.Includes(s) {
			continue
		}
		if q.ByOrg {
			s = Subject{Org: s.Org}
		}
		included[row.ID] = s
		stored[s.ID] += row.StoredBytes
		r.StoredBytes += row.StoredBytes
	}
	for _, sum := range sums {
		s, ok := included[sum.Subject]
		if !ok {
			continue
		}
		if q.Every == Monthly {
			sum.Period = monthOf(sum.Period)
		}
		used := Amounts{
			RunningMillis: sum.RunningMillis, CPUMicros: sum.CpuMicros, MemoryMiBSeconds: sum.MemoryMibSeconds, StoredMiBSeconds: sum.StoredMibSeconds,
			WrittenBytes: sum.WrittenBytes, SentBytes: sum.SentBytes, ReceivedBytes: sum.ReceivedBytes,
		}
		at := key{s.ID, sum.Period}
		line := Line{Subject: s, Amounts: lines[at].plus(used)}
		if q.Every == "" {
			line.StoredBytes = stored[s.ID]
		} else {
			line.Start = timeOf(sum.Period)
		}
		lines[at], r.Total = line, r.Total.plus(used)
	}
	r.Lines = slices.AppendSeq(r.Lines, maps.Values(lines))
}
