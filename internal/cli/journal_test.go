package cli

import (
	"testing"
	"time"
)

func TestSpansInALocalZone(t *testing.T) {
	zone := time.FixedZone("", 5*3600)
	now := time.Date(2026, 1, 31, 9, 30, 0, 0, zone)
	for text, want := range map[string]time.Time{
		"2026-01-31":                time.Date(2026, 2, 1, 0, 0, 0, 0, zone),
		"2026-01-31 09:30:00":       now, // as the audit log's table shows it
		"2026-01-31t09:30":          now,
		"2026-01-31T04:30:00.000Z":  now, // as its CSV has it
		"2026-01-31T06:30:00+02:00": now,
		"36h":                       now.Add(-36 * time.Hour),
		"7d":                        now.AddDate(0, 0, -7),
	} {
		if _, end, err := parseSpan("--until", text, now, zone); err != nil || !end.Equal(want) {
			t.Errorf("%q ends at %v, %v", text, end, err)
		}
	}
	for _, text := range []string{"01/02/2026", "2026-02-30", "-1h", "7", "yesterday"} {
		if _, _, err := parseSpan("--until", text, now, zone); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
