package machine

import (
	"testing"
	"time"
)

func TestAClosedPortIsWaitedForWhileItsServerMayBeStarting(t *testing.T) {
	for _, c := range []struct {
		waited, running time.Duration
		want            bool
	}{
		{0, time.Hour, true},
		{time.Second, time.Hour, true},
		{3 * time.Second, time.Hour, false},
		{29 * time.Second, 29 * time.Second, true},
		{3 * time.Second, 31 * time.Second, false},
	} {
		if got := portMayYetOpen(c.waited, c.running); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
