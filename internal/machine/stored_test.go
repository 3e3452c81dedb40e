package machine

import (
	"testing"
	"time"

	"github.com/roostvm/roost/internal/meter"
)

func TestOnlyASurveyThatNoLimitNeedsWaitsLongAfterASlowOne(t *testing.T) {
	for _, c := range []struct {
		limit                int64
		interval, took, want time.Duration
	}{
		{1 << 30, 3 * time.Second, 10 * time.Millisecond, 3 * time.Second},
		{1 << 30, 3 * time.Second, time.Second, 20 * time.Second},
		{1 << 30, time.Minute, 2 * time.Second, time.Minute},
		{meter.None, time.Minute, 100 * time.Millisecond, time.Minute},
		{meter.None, time.Minute, 300 * time.Millisecond, 150 * time.Second},
		{meter.None, time.Minute, 2 * time.Second, 5 * time.Minute},
		{meter.None, time.Minute, time.Minute, 20 * time.Minute},
		{meter.None, 10 * time.Minute, 2 * time.Second, 10 * time.Minute},
	} {
		if got := betweenSurveys(c.interval, c.took, c.limit); got != c.want {
			t.Errorf("with the limit %d and an interval of %s, after one that took %s: got %s, want %s", c.limit, c.interval, c.took, got, c.want)
		}
	}
}
