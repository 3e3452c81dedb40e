package roosttest

import (
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestClustersTakeTurns(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lock")
	synctest.Test(t, func(t *testing.T) {
		var process, other turns
		ask := func(s *turns, test string) chan func() {
			got := make(chan func(), 1)
			go func() {
				done, err := s.take(path, test, 2)
				if err != nil {
					t.Error(err)
				}
				got <- done
			}()
			time.Sleep(time.Second)
			return got
		}
		first := <-ask(&process, "TestA")
		(<-ask(&process, "TestA"))()
		(<-ask(&process, "TestA/second"))()

		here := ask(&process, "TestAB")
		if len(here) > 0 {
			t.Fatal("two tests of one process have the turn")
		}
		(<-ask(&process, "TestInTheLastSlot"))()
		first()
		second := <-here

		elsewhere := ask(&other, "TestAB")
		if len(elsewhere) > 0 {
			t.Fatal("two processes have the turn")
		}
		second()
		(<-elsewhere)()
	})
}
