package machine

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/meter"
	"github.com/roostvm/roost/internal/store"
)

func TestAPatrolRestsUntilItIsStirred(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		mg := &Manager{}
		mg.closing, mg.startClose = context.WithCancel(t.Context())
		defer mg.startClose()
		var looks, rest atomic.Int64
		go mg.patrol(time.Second, func() time.Duration {
			looks.Add(1)
			return time.Duration(rest.Load())
		})
		time.Sleep(time.Second / 2)
		for _, c := range []struct {
			what         string
			stir         bool
			rest, within time.Duration
			want         int64
		}{
			{"at work", false, 0, 5 * time.Second, 5},
			{"with a short rest", false, 4 * time.Second, 4 * time.Second, 1},
			{"at its end", false, time.Hour, time.Second, 1},
			{"at rest", false, time.Hour, lull - time.Second, 0},
			{"after the longest rest", false, time.Hour, time.Second, 1},
			{"once stirred", true, time.Hour, time.Second, 1},
		} {
			if rest.Store(int64(c.rest)); c.stir {
				mg.stirs.stir()
			}
			time.Sleep(c.within)
			if got := looks.Swap(0); got != c.want {
				t.Errorf("%s it looked %d times, want %d", c.what, got, c.want)
			}
		}
	})
}

func TestFilesAreStillOnlyBetweenTurns(t *testing.T) {
	mg := newRecordKeeper(t)
	m := enrol(mg, store.Machine{State: string(Hibernated)})
	before := time.Now()
	if m.turn <- struct{}{}; m.stillSince(before) {
		t.Error("they are still in a turn")
	}
	m.endTurn()
	after := time.Now().Add(time.Second)
	if m.stillSince(before) || !m.stillSince(after) {
		t.Error("a turn's end is not where they become still")
	}
	m.row.State, m.run = string(Paused), &run{}
	if m.stillSince(after) || !m.stillSince(after.Add(meter.Aftermath)) {
		t.Error("a pause has no aftermath, or an endless one")
	}
	if m.row.State = string(Running); m.stillSince(after.Add(time.Hour)) {
		t.Error("they are still while the machine runs")
	}
}
