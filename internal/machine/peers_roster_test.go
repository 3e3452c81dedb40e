package machine

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodOfLookupsSharesFewReadingsAndGetsNoStaleOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var changes, readings atomic.Int64
		reader := &rosterReader{turn: make(chan struct{}, 1), query: func() (roster, error) {
			readings.Add(1)
			read := roster{{Number: changes.Load()}}
			time.Sleep(time.Millisecond)
			return read, nil
		}}
		const lasting = 10 * time.Second
		var guests sync.WaitGroup
		for i := range 32 {
			guests.Go(func() {
				for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(time.Duration(i) * 100 * time.Microsecond) {
					change := changes.Add(1)
					if got, err := reader.read(t.Context()); err != nil || got[0].Number < change {
						t.Errorf("after change %d, a lookup got %v, %v", change, got, err)
						return
					}
				}
			})
		}
		guests.Wait()
		if got, most := readings.Load(), int64(lasting/rosterPace)+rosterBurst+2; got > most {
			t.Errorf("the database was read %d times, want at most %d", got, most)
		}
	})
}
