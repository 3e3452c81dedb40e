package mcp

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roostvm/roost/client"
)

// slowAPI has one image, which takes build to build, and a machine takes boot to start.
type slowAPI struct{ build, boot time.Duration }

func (s slowAPI) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := func(status int, body ...io.Reader) (*http.Response, error) {
		return &http.Response{StatusCode: status, Body: io.NopCloser(io.MultiReader(body...)), Request: r}, nil
	}
	switch text := strings.NewReader; {
	case r.URL.Path == "/v1/images":
		return answer(http.StatusOK, text(`[{"name":"dev"}]`))
	case r.URL.Path == "/v1/images/dev/build":
		return answer(http.StatusOK, text(`{"type":"info","data":"Building"}`), pause{r.Context(), s.build}, text(`{"type":"complete"}`))
	case s.build > 0 && r.URL.Query().Get("build") == "false":
		return answer(http.StatusConflict, text(`{"error":"image_not_built","message":"not built"}`))
	default:
		return answer(http.StatusCreated, pause{r.Context(), s.boot}, text(`{"name":"web"}`))
	}
}

// pause is a reader of nothing that takes its time.
type pause struct {
	ctx  context.Context
	time time.Duration
}

func (p pause) Read([]byte) (int, error) {
	select {
	case <-time.After(p.time):
		return 0, io.EOF
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func TestACreateDoesNotWaitForALongBuild(t *testing.T) {
	for server, wanted := range map[slowAPI]error{
		{build: 10 * time.Minute}: errBuilding,
		{build: buildWait / 2}:    nil,
		{boot: 2 * buildWait}:     nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			api, err := client.New("http://roost", "", client.WithHTTPClient(&http.Client{Transport: server}))
			check(t, err)
			made, err := call{api: api}.createMachine(t.Context(), createArguments{Name: "web", Image: "dev"})
			want(t, err, wanted)
			want(t, made.Name == "web", wanted == nil)
		})
	}
}
