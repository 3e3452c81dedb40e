package traffic

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/roostvm/roost/internal/fault"
)

func TestACrowdIsBoundedBySandbox(t *testing.T) {
	var cs crowds
	var leaves []func()
	for range maxVisits {
		_, leave, err := cs.enter("busy")
		if err != nil {
			t.Fatal(err)
		}
		leaves = append(leaves, leave)
	}
	if _, _, err := cs.enter("busy"); fault.KindOf(err) != fault.OverLimit {
		t.Errorf("one more got %v", err)
	}
	_, leave, err := cs.enter("other")
	if err != nil {
		t.Fatal(err)
	}
	for _, leave := range append(leaves, leave) {
		leave()
	}
	if len(cs.all) != 0 {
		t.Errorf("%v is left", cs.all)
	}
}

func TestListsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _, _ := new(crowds).enter("s")
		var begun atomic.Int32
		finish := make(chan struct{})
		list := inTurn(route{serve: func(http.ResponseWriter, *http.Request, *visit) error {
			begun.Add(1)
			<-finish
			return nil
		}}, asList)
		for range maxLists + 2 {
			go func() { _ = list.serve(nil, httptest.NewRequest(http.MethodPost, "/", nil), &visit{crowd: c}) }()
		}
		for done := range int32(3) {
			if synctest.Wait(); begun.Load() != maxLists+done {
				t.Errorf("%d have begun after %d ended", begun.Load(), done)
			}
			finish <- struct{}{}
		}
		close(finish)
	})
}
