package sprites

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

func TestAnUnreadUploadDoesNotBreakTheNextRequest(t *testing.T) {
	a := &api{}
	server := httptest.NewUnstartedServer(a.serve(func(w http.ResponseWriter, r request) error {
		return a.streamImage(w, r, func(io.Writer) (machine.Image, error) {
			return machine.Image{}, fault.New(fault.Invalid, "refused before the body")
		})
	}))
	var logged strings.Builder
	server.Config.ErrorLog = log.New(&logged, "", 0)
	server.Start()
	for range 20 {
		resp, err := server.Client().Post(server.URL, "application/x-tar", strings.NewReader("an archive"))
		if err != nil {
			t.Error(err)
			break
		}
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		if resp.StatusCode != http.StatusBadRequest || !strings.Contains(string(body), "refused before the body") {
			t.Errorf("got %s: %s", resp.Status, body)
		}
	}
	server.Close()
	if logged.Len() > 0 {
		t.Errorf("the server logged: %.200s", &logged)
	}
}
