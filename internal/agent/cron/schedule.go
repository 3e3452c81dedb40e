package cron

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	// correction is the least change of the clock that Debian's cron takes for a
	// new time, with nothing to make up or to avoid repeating.
	correction = 3 * time.Hour
	// horizon ends the search for a time that only ever falls in a skipped hour.
	horizon = 10 * 365 * 24 * time.Hour
	// starBit is robfig/cron's mark on a day field that is "*". Without it on
	// either of the two, a day needs to match only one.
	starBit = 1 << 63
)

// schedule says when an entry runs.
type schedule struct {
	// spec is evaluated on clock readings, which are passed to it as UTC.
	spec cron.SpecSchedule
	// fixed says that neither the minute nor the hour starts with a star. Such an
	// entry keeps its count of runs when the clock changes.
	fixed bool
}

var shorthands = map[string]string{
	"@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *", "@monthly": "0 0 1 * *", "@weekly": "0 0 * * 0",
	"@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@hourly": "0 * * * *",
}

// timeFields are the five that begin an entry.
var timeFields = [...]struct {
	name, values string
	parse        func(string) (uint64, bool)
}{
	{"minute", "0-59", fieldParser(cron.Minute, func(s *cron.SpecSchedule) uint64 { return s.Minute })},
	{"hour", "0-23", fieldParser(cron.Hour, func(s *cron.SpecSchedule) uint64 { return s.Hour })},
	{"day of the month", "1-31", fieldParser(cron.Dom, func(s *cron.SpecSchedule) uint64 { return s.Dom })},
	{"month", "1-12 or jan-dec", fieldParser(cron.Month, func(s *cron.SpecSchedule) uint64 { return s.Month })},
	{"day of the week", "0-7 or sun-sat", parseWeekdays},
}

var (
	// fieldSyntax keeps out what robfig/cron would pass over, such as "," and "*-5".
	fieldSyntax = regexp.MustCompile(`^((\*|\w+-\w+)(/\d+)?|\w+)(,((\*|\w+-\w+)(/\d+)?|\w+))*$`)
	// longNames finds the likes of "Monday", of which three letters count.
	longNames = regexp.MustCompile(`([a-z]{3})[a-z]+`)
	weekdays  = strings.NewReplacer("sun", "0", "mon", "1", "tue", "2", "wed", "3", "thu", "4", "fri", "5", "sat", "6")
)

func fieldParser(which cron.ParseOption, bits func(*cron.SpecSchedule) uint64) func(string) (uint64, bool) {
	return func(field string) (uint64, bool) {
		parsed, err := cron.NewParser(which).Parse(field)
		if err != nil {
			return 0, false
		}
		return bits(parsed.(*cron.SpecSchedule)) &^ starBit, true
	}
}

// parseWeekdays reads the field as minutes, since robfig/cron's week has no day 7.
func parseWeekdays(field string) (uint64, bool) {
	numbers := strings.ReplaceAll(weekdays.Replace(field), "*", "0-7")
	days, ok := fieldParser(cron.Minute, func(s *cron.SpecSchedule) uint64 { return s.Minute })(numbers)
	return days | days>>7, ok && days < 1<<8
}

// parseSchedule reads five time fields.
func parseSchedule(fields []string) (schedule, error) {
	var bits [len(timeFields)]uint64
	for i, field := range timeFields {
		ok := fieldSyntax.MatchString(fields[i])
		if ok {
			bits[i], ok = field.parse(longNames.ReplaceAllString(strings.ToLower(fields[i]), "$1"))
		}
		if !ok {
			return schedule{}, fmt.Errorf("the %s is %.40q; it takes %s, in lists and rising ranges, or * or */STEP", field.name, fields[i], field.values)
		}
		if fields[i][0] == '*' { // "*/2" too, as in Debian
			bits[i] |= starBit
		}
	}
	return schedule{
		spec:  cron.SpecSchedule{Second: 1, Minute: bits[0], Hour: bits[1], Dom: bits[2], Month: bits[3], Dow: bits[4], Location: time.UTC},
		fixed: (bits[0]|bits[1])&starBit == 0,
	}, nil
}

// next returns the first run after a time, or zero if there is none. It goes
// through the spans in which the zone's offset stays the same.
func (s schedule) next(after time.Time, zone *time.Location) time.Time {
	for t := after.In(zone); t.Sub(after) < horizon; {
		start, end := t.ZoneBounds()
		offset := offsetAt(t)
		entered := t.After(after) // t itself is still to come
		from := t.UTC().Add(offset)
		if entered {
			from = from.Add(-time.Second)
		}
		// A fixed entry goes on from the last reading before the change, so a
		// skipped time runs at the change, and a repeated one does not run again.
		if last := start.Add(-time.Second); s.fixed && !start.IsZero() && (offset-offsetAt(last)).Abs() < correction {
			if reached := last.UTC().Add(offsetAt(last)); reached.After(from) || entered && t.Equal(start) {
				from = reached
			}
		}
		reading := s.spec.Next(from)
		if reading.IsZero() {
			break
		}
		run := reading.Add(-offset)
		if run.Before(t) {
			run = t.UTC()
		}
		if end.IsZero() || run.Before(end) {
			return run
		}
		if !end.After(t) { // Go ends a leap year a day early
			if end = t.Add(time.Hour); run.Before(end) {
				return run
			}
		}
		t = end
	}
	return time.Time{}
}

func offsetAt(t time.Time) time.Duration {
	_, seconds := t.Zone()
	return time.Duration(seconds) * time.Second
}
