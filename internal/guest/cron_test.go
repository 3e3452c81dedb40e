package guest

import (
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

func TestCronTimesAreBounded(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct{ told, want wire.CronState }{
		{},
		{wire.CronState{Next: now.Add(90 * time.Second), Started: now.Add(time.Hour)}, wire.CronState{Next: now.Add(time.Minute), Started: now}},
		{wire.CronState{Next: now.Add(-time.Hour), Started: now.Add(-time.Hour)}, wire.CronState{Next: now.Add(-time.Hour), Started: now.Add(-time.Hour)}},
		{told: wire.CronState{Next: now.AddDate(7000, 0, 0)}},
		{told: wire.CronState{Next: time.Unix(0, 0)}},
	} {
		if got := boundCron(c.told, now); got != c.want {
			t.Errorf("%+v became %+v, want %+v", c.told, got, c.want)
		}
	}
}
