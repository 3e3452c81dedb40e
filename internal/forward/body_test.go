package forward

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/cluster"
)

func TestABodyIsWholeAgainAfterAPeek(t *testing.T) {
	rt := &Router{cfg: Config{Cluster: &cluster.Cluster{}}}
	for _, body := range []string{`{"Name": "web"}`, "no JSON", strings.Repeat("x", 3*maxKept)} {
		r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		r.ContentLength = -1
		var peeked struct{ Name string }
		rt.Peek(r, &peeked)
		if (peeked.Name == "web") != strings.Contains(body, "web") || !isWhole(r) {
			t.Errorf("%.20s: peeked %+v, and it is whole: %t", body, peeked, isWhole(r))
		}
		if got, err := io.ReadAll(r.Body); err != nil || string(got) != body {
			t.Errorf("%.20s: read %d of %d bytes, %v", body, len(got), len(body), err)
		}
		if isWhole(r) != (len(body) <= maxKept) {
			t.Errorf("%.20s: after all of it was read, it is whole: %t", body, isWhole(r))
		}
	}
}
