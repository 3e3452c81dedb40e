package cron

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// status is what the host is told.
type status struct {
	mu      sync.Mutex
	state   wire.CronState
	jobs    []time.Time   // when those that run began, in that order
	changed chan struct{} // closed when state is replaced
}

func newStatus() *status { return &status{changed: make(chan struct{})} }

// await returns the state once its version is not the given one. Version 0 is
// that of a scheduler which has not read the crontabs yet.
func (st *status) await(ctx context.Context, version uint64) (wire.CronState, error) {
	for {
		st.mu.Lock()
		state, changed := st.state, st.changed
		st.mu.Unlock()
		if state.Version != version {
			return state, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return state, ctx.Err()
		}
	}
}

func (st *status) setNext(next time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.publishLocked(next)
}

// begin records a job, unless too many run. The next setNext publishes it.
func (st *status) begin(now time.Time) (end func(), ok bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if len(st.jobs) >= maxJobs {
		return nil, false
	}
	st.jobs = append(st.jobs, now)
	return func() {
		st.mu.Lock()
		defer st.mu.Unlock()
		i := slices.Index(st.jobs, now)
		st.jobs = slices.Delete(st.jobs, i, i+1)
		if st.state.Version > 0 {
			st.publishLocked(st.state.Next)
		}
	}, true
}

func (st *status) publishLocked(next time.Time) {
	var started time.Time
	if len(st.jobs) > 0 {
		started = st.jobs[len(st.jobs)-1]
	}
	if st.state.Version > 0 && next.Equal(st.state.Next) && started.Equal(st.state.Started) {
		return
	}
	close(st.changed)
	st.state, st.changed = wire.CronState{Version: st.state.Version + 1, Next: next, Started: started}, make(chan struct{})
}

// superseded reports whether a job that began after the given time is running.
func (st *status) superseded(began time.Time) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.state.Started.After(began)
}
