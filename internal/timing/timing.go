// Package timing notes where an operation's time goes, for a caller who asks.
package timing

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// Step is one part of an operation. Steps may overlap.
type Step struct {
	Name string
	// Start counts from the beginning of the record.
	Start, Took time.Duration
}

// Record collects the steps that are taken under its context.
type Record struct {
	began time.Time

	mu    sync.Mutex
	steps []Step
	ended bool
}

type key struct{}

// NewRecord begins a record now.
func NewRecord(ctx context.Context) (context.Context, *Record) {
	r := &Record{began: time.Now()}
	return context.WithValue(ctx, key{}, r), r
}

// Begin starts a step, and returns the function that ends it. Without a record it does nothing.
func Begin(ctx context.Context, name string) (end func()) {
	r, ok := ctx.Value(key{}).(*Record)
	if !ok {
		return func() {}
	}
	start := time.Since(r.began)
	return func() {
		took := time.Since(r.began) - start
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.ended {
			r.steps = append(r.steps, Step{Name: name, Start: start, Took: took})
		}
	}
}

// Steps returns those that have ended, in the order that they began.
func (r *Record) Steps() []Step {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(r.steps), func(a, b Step) int { return cmp.Compare(a.Start, b.Start) })
}

// End returns the steps and the time since the record began. It takes no more of them, since
// work that outlives the operation may keep its context.
func (r *Record) End() (steps []Step, total time.Duration) {
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	return r.Steps(), time.Since(r.began)
}
