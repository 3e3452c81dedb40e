package cli

import (
	"strconv"
	"strings"
	"time"
)

// usagePeriod is the flags that choose the time of a report, as they were typed.
type usagePeriod struct{ month, since, until string }

// bounds leaves zero what the server is to choose.
func (p usagePeriod) bounds(now time.Time) (since, until time.Time, err error) {
	if p.month == "" {
		if since, _, err = parseSpan("--since", p.since, now, time.UTC); err == nil {
			_, until, err = parseSpan("--until", p.until, now, time.UTC)
		}
		return since, until, err
	}
	if p.since != "" || p.until != "" {
		return since, until, usagef("give --month, or --since and --until, not both")
	}
	year, month, _ := now.UTC().Date()
	switch strings.ToLower(p.month) {
	case "this":
		since = time.Date(year, month, 1, 0, 0, 0, 0, time.UTC)
	case "last":
		since = time.Date(year, month-1, 1, 0, 0, 0, 0, time.UTC)
	default:
		if since, err = time.Parse(monthLayout, p.month); err != nil {
			return since, until, usagef("--month takes a month such as 2026-03, or last, not %q", p.month)
		}
	}
	return since, since.AddDate(0, 1, 0), nil
}

// parseSpan returns the start and the end of a day or a month, or an instant twice.
// zone is for a text that has none.
func parseSpan(flag, text string, now time.Time, zone *time.Location) (start, end time.Time, err error) {
	if text = strings.TrimSpace(text); text == "" {
		return start, end, nil
	}
	if t, err := time.ParseInLocation(time.DateOnly, text, zone); err == nil {
		return t, t.AddDate(0, 0, 1), nil
	}
	if t, err := time.ParseInLocation(monthLayout, text, zone); err == nil {
		return t, t.AddDate(0, 1, 0), nil
	}
	for _, layout := range []string{time.RFC3339, minuteLayout, time.DateTime, "2006-01-02T15:04", "2006-01-02T15:04:05"} {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(text), zone); err == nil {
			return t, t, nil
		}
	}
	ago, err := time.ParseDuration(text)
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		var days uint64
		days, err = strconv.ParseUint(count, 10, 16)
		ago = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || ago < 0 {
		return start, end, usagef("%s takes a day such as 2026-03-01, a time such as 2026-03-01T09:00:00Z, or how long ago, such as 24h or 7d; not %q", flag, text)
	}
	return now.Add(-ago), now.Add(-ago), nil
}
