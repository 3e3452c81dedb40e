package oci

import (
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image/imagetest"
)

// only returns a dialer that reaches one address.
func only(allowed string) *net.Dialer {
	return &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if address != allowed {
			return errors.New("refused")
		}
		return nil
	}}
}

func TestAConfinedPullGoesOnlyWhereItsDialerDoes(t *testing.T) {
	closed := imagetest.NewRegistry(t, nil)
	inClosed := closed.Push("app:1", sample())
	closed.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		t.Errorf("the closed registry was asked for %s", r.URL)
		return false
	})
	const refusal = "machines may not reach"

	for name, c := range map[string]struct {
		path   string
		answer func(w http.ResponseWriter, r *http.Request)
	}{
		"first redirect": {"/v2/", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+closed.Host+r.URL.Path, http.StatusFound)
		}},
		"layer's redirect": {"/v2/app/blobs/", func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, "http://"+closed.Host+r.URL.Path, http.StatusFound)
		}},
		"token realm": {"/v2/", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+strings.Replace(closed.Host, "127.0.0.1", "localhost", 1)+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			open := imagetest.NewRegistry(t, nil)
			remote := Remote{Reference: open.Push("app:1", sample()), Confined: only(open.Host)}
			want(t, sampleFiles)(pull(t, remote))
			open.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				taken := strings.HasPrefix(r.URL.Path, c.path)
				if taken {
					c.answer(w, r)
				}
				return taken
			})
			wantFault(t, fault.Forbidden, refusal)(pull(t, remote))
		})
	}

	t.Run("registry", func(t *testing.T) {
		wantFault(t, fault.Forbidden, refusal)(pull(t, Remote{Reference: inClosed, Confined: only("")}))
	})

	t.Run("foreign layer", func(t *testing.T) {
		open, blobs := imagetest.NewRegistry(t, nil), imagetest.Blobs{}
		top := blobs.Add(t, sample())
		m := manifestOf(t, blobs, top)
		m.Layers[0].URLs = []string{"http://" + closed.Host + "/v2/app/blobs/" + m.Layers[0].Digest.String()}
		delete(blobs, m.Layers[0].Digest)
		data, err := json.Marshal(m)
		must(t, err)
		foreign := put(blobs, data)
		foreign.MediaType = top.MediaType
		// Not even the operator's pull follows it.
		wantFault(t, fault.NotFound, "layer 1")(pull(t, Remote{Reference: open.PushBlobs("app:1", blobs, foreign)}))
	})
}

func TestOnlyAnUnconfinedPullUsesTheHostsProxy(t *testing.T) {
	if newLink("registry.test", Remote{}).Proxy == nil || newLink("registry.test", Remote{Confined: only("")}).Proxy != nil {
		t.Error("the proxy must serve the operator, and nobody else")
	}
}
