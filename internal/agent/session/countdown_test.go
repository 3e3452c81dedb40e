package session

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestCountdownRunsOnlyWhileItCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var linked, fired atomic.Bool
		defer startCountdown(10*time.Second, linked.Load, func() { fired.Store(true) }).stop()
		time.Sleep(time.Hour)
		linked.Store(true)
		time.Sleep(9 * time.Second)
		if fired.Load() {
			t.Fatal("it fired early")
		}
		time.Sleep(2 * time.Second)
		if !fired.Load() {
			t.Fatal("it did not fire")
		}
	})
}
