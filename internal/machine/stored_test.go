package machine

import (
	"testing"
	"time"
)

func TestOnlyASurveyThatNoLimitNeedsWaitsLongAfterASlowOne(t *testing.T) {
	for _, c := range []struct{ interval, took, want time.Duration }{
		{3 * time.Second, 10 * time.Millisecond, 3 * time.Second},
		{3 * time.Second, time.Second, 20 * time.Second},
		{time.Minute, 100 * time.Millisecond, time.Minute},
		{time.Minute, 300 * time.Millisecond, 150 * time.Second},
		{time.Minute, 2 * time.Second, 5 * time.Minute},
		{time.Minute, time.Minute, 20 * time.Minute},
		{10 * time.Minute, 2 * time.Second, 10 * time.Minute},
	} {
		if got := betweenSurveys(c.interval, c.took); got != c.want {
			t.Errorf("with an interval of %s, after one that took %s: got %s, want %s", c.interval, c.took, got, c.want)
		}
	}
}
