package cli

import (
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	local := time.Date(2026, 1, 31, 9, 30, 0, 0, time.Local)
	for text, want := range map[string]time.Time{
		"2026-01-31":                time.Date(2026, 1, 31, 0, 0, 0, 0, time.Local),
		"2026-01-31 09:30:00":       local, // as the table shows it
		"2026-01-31t09:30":          local,
		"2026-01-31T09:30:00.000Z":  time.Date(2026, 1, 31, 9, 30, 0, 0, time.UTC), // as the CSV has it
		"2026-01-31T09:30:00+02:00": time.Date(2026, 1, 31, 7, 30, 0, 0, time.UTC),
		"36h":                       time.Now().Add(-36 * time.Hour),
		"7d":                        time.Now().Add(-7 * 24 * time.Hour),
	} {
		var got momentFlag
		if err := got.Set(text); err != nil || time.Time(got).Sub(want).Abs() > time.Minute {
			t.Errorf("%q gave %v, %v", text, time.Time(got), err)
		}
	}
	for _, text := range []string{"", "01/02/2026", "2026-02-30", "-1h", "7", "yesterday"} {
		if new(momentFlag).Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
