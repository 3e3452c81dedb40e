package machine

import (
	"testing"
	"time"
)

func TestStatsWaitOnlyForAQuickSurveyThatIsBehind(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	began := time.Unix(1_000_000, 0)
	for _, c := range []struct {
		name                 string
		took, age, changed   time.Duration
		live, underWay, want bool
	}{
		{name: "asleep since before", took: ms, age: 60 * s, changed: -s},
		{name: "changed since", took: ms, age: 2 * s, changed: s, want: true},
		{name: "running", took: ms, age: 5 * s, changed: -s, live: true, want: true},
		{name: "running, and just measured", took: ms, age: s, changed: -s, live: true},
		{name: "no rest yet", took: 90 * ms, age: s, changed: ms},
		{name: "a large organization", took: s, age: 50 * s, changed: s, live: true},
		{name: "one is under way", took: ms, age: 5 * s, changed: s, live: true, underWay: true},
	} {
		last := &surveyor{began: began, took: c.took}
		if c.underWay {
			last.mu.Lock()
		}
		if got := last.worthRepeating(began.Add(c.age), c.live, began.Add(c.changed)); got != c.want {
			t.Errorf("%s: %t", c.name, got)
		}
	}
}
