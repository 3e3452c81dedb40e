package sprites

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/backup"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

// pulseInterval keeps proxies from giving up on long work.
const pulseInterval = 10 * time.Second

// BucketConfig is what the bucket routes serve.
type BucketConfig struct {
	// Keeper is nil without an object store.
	Keeper *backup.Keeper
}

func (a *api) bucketRoutes() []route {
	return []route{
		{http.MethodGet, "/v1/backups", auth.Operate, a.withKeeper(a.bucketStatus)},
		{http.MethodPost, "/v1/backups/verify", auth.Operate, a.withKeeper(a.verifyBucket)},
		{http.MethodPost, "/v1/backups/collect", auth.Operate, a.withKeeper(a.collectBucket)},
	}
}

func (a *api) withKeeper(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		if a.Bucket.Keeper == nil {
			return fault.New(fault.Conflict, "this server keeps no backups; start it with --object-store URL")
		}
		return h(w, r)
	}
}

func (a *api) bucketStatus(w http.ResponseWriter, r request) error {
	status, err := a.Bucket.Keeper.Status(r.Context())
	if err == nil {
		jsonapi.Write(w, http.StatusOK, status)
	}
	return err
}

func (a *api) verifyBucket(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	deep := p.Flag("deep", false)
	if p.Err != nil {
		return p.Err
	}
	return pulsing(a, w, r, func(ctx context.Context) (backup.Verification, error) { return a.Bucket.Keeper.Verify(ctx, deep) })
}

func (a *api) collectBucket(w http.ResponseWriter, r request) error {
	p := jsonapi.ParseParams(r.URL.RawQuery)
	onlyLatest := p.Flag("only_latest", false)
	if p.Err != nil {
		return p.Err
	}
	return pulsing(a, w, r, func(ctx context.Context) (backup.Collection, error) { return a.Bucket.Keeper.Collect(ctx, onlyLatest) })
}

// resultLine is a line of the answer to long work.
type resultLine[T any] struct {
	Type   string `json:"type"`
	Result *T     `json:"result,omitempty"`
	lineFailure
}

// pulsing answers with a line now and then, and last with work's result or error. An error
// before the first line gets a real status.
func pulsing[T any](a *api, w http.ResponseWriter, r request, work func(context.Context) (T, error)) error {
	done, pulsed := make(chan struct{}), make(chan bool)
	go func() {
		for begun := false; ; begun = true {
			select {
			case <-done:
				pulsed <- begun
				return
			case <-time.After(pulseInterval):
				writeLines(w, resultLine[T]{Type: "working"})
				_ = http.NewResponseController(w).Flush() // fails only if the client has left
			}
		}
	}()
	stop := sync.OnceValue(func() bool {
		close(done)
		return <-pulsed
	})
	defer stop()
	result, err := work(r.Context())
	switch begun := stop(); {
	case err == nil:
		writeLines(w, resultLine[T]{Type: "complete", Result: &result})
	case !begun:
		return err
	default:
		writeLines(w, resultLine[T]{Type: "error", lineFailure: a.explain(r.Request, err).inLine()})
	}
	return nil
}
