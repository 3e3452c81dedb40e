package sprites

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

func TestLongWorkSendsLinesUntilItEnds(t *testing.T) {
	working := strings.Repeat(`{"type":"working"}`+"\n", 2)
	for want, failure := range map[string]error{
		working + `{"type":"complete","result":7}` + "\n":                                 nil,
		working + `{"type":"error","error":"busy","code":"conflict","status":409}` + "\n": fault.New(fault.Conflict, "busy"),
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			err := pulsing(&api{}, w, request{Request: httptest.NewRequest(http.MethodPost, "/", nil)}, func(context.Context) (int, error) {
				time.Sleep(5 * pulseInterval / 2)
				return 7, failure
			})
			if got := w.Body.String(); err != nil || got != want || !w.Flushed {
				t.Errorf("got %v and:\n%swant, flushed:\n%s", err, got, want)
			}
		})
	}
}
