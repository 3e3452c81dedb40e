package forward

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
)

func TestARequestWhoseConnectionBreaksIsNotSentAgain(t *testing.T) {
	const rounds, idle = 200, 2
	var arrived atomic.Int64
	var together sync.WaitGroup
	node := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/command" {
			arrived.Add(1)
			panic(http.ErrAbortHandler)
		}
		together.Done()
		together.Wait()
	}))
	defer node.Close()
	for range rounds {
		// net/http repeats only on a connection that has been used, and at once only if another is idle.
		var warming sync.WaitGroup
		together.Add(idle)
		for range idle {
			warming.Go(func() {
				if response, err := node.Client().Get(node.URL); err != nil {
					t.Error(err)
					together.Done()
				} else {
					response.Body.Close()
				}
			})
		}
		warming.Wait()
		var sent atomic.Bool
		ctx, cancel := atMostOnce(t.Context(), &sent)
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, node.URL+"/command", nil)
		response, err := node.Client().Do(request)
		if cancel(); err == nil {
			response.Body.Close()
			t.Fatal("the request was answered")
		}
	}
	if node.Close(); arrived.Load() != rounds {
		t.Errorf("%d requests arrived %d times", rounds, arrived.Load())
	}
}
