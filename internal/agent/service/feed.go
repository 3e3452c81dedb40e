package service

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxBehind bounds what is kept for a reader that is slower than its service.
	maxBehind = 4 << 20
	// eventCost is about what an event takes beside its data, in memory or as JSON.
	eventCost = 100
	// maxBatch bounds the cost of a batch of several events.
	maxBatch = maxLine
)

func cost(e wire.ServiceEvent) int { return len(e.Data) + eventCost }

// Feed is what happens to a service, for one reader, who must Close it. One who
// falls far behind misses lines and is told so; the service never waits.
type Feed struct {
	journal   *journal
	past      *history // nil if there is none to read
	news      chan struct{}
	finishing sync.Once
	finished  chan struct{}

	mu      sync.Mutex // taken after the journal's
	queue   []wire.ServiceEvent
	behind  int
	skipped int
}

func newFeed(j *journal) *Feed {
	return &Feed{journal: j, news: make(chan struct{}, 1), finished: make(chan struct{})}
}

func (f *Feed) push(events ...wire.ServiceEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, e := range events {
		room := maxBehind
		switch {
		case e.Type != wire.ServiceEventStdout && e.Type != wire.ServiceEventStderr:
			room *= 2 // so that an exit gets through a flood
		case f.skipped > 0:
			room /= 2 // one long gap is better than many short ones
		}
		if f.behind+cost(e) > room {
			f.skipped++
			continue
		}
		f.reportGapLocked()
		f.enqueueLocked(e)
	}
	select {
	case f.news <- struct{}{}:
	default:
	}
}

func (f *Feed) enqueueLocked(e wire.ServiceEvent) {
	f.queue, f.behind = append(f.queue, e), f.behind+cost(e)
}

func (f *Feed) reportGapLocked() {
	if f.skipped > 0 {
		f.enqueueLocked(note("%d lines came too fast for this reader and were skipped", f.skipped))
		f.skipped = 0
	}
}

// Next returns some events, which fit in one reply, and io.EOF after the last.
func (f *Feed) Next(ctx context.Context) ([]wire.ServiceEvent, error) {
	if f.past != nil {
		if batch, err := f.past.next(); err != nil || len(batch) > 0 {
			return batch, err
		}
		f.closePast()
	}
	for {
		finished := isClosed(f.finished)
		if batch := f.take(); len(batch) > 0 {
			return batch, nil
		}
		if finished {
			return nil, io.EOF
		}
		select {
		case <-f.news:
		case <-f.finished:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (f *Feed) take() (batch []wire.ServiceEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 {
		f.reportGapLocked()
	}
	n, size := 0, 0
	for ; n < len(f.queue) && (n == 0 || size+cost(f.queue[n]) <= maxBatch); n++ {
		size += cost(f.queue[n])
	}
	batch, f.queue, f.behind = f.queue[:n:n], f.queue[n:], f.behind-size
	if len(f.queue) == 0 {
		f.queue = nil // or it would keep the lines that were read
	}
	return batch
}

// Close may not be called during Next.
func (f *Feed) Close() {
	f.finish()
	f.closePast()
}

func (f *Feed) closePast() {
	if f.past != nil {
		f.past.close()
		f.past = nil
	}
}

// finish makes the events so far the last ones.
func (f *Feed) finish() {
	f.finishing.Do(func() {
		f.journal.unsubscribe(f)
		close(f.finished)
	})
}

// finishAfter returns when it has finished the feed: after d, or when early is closed.
func (f *Feed) finishAfter(d time.Duration, early <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-early:
	case <-f.finished:
	}
	f.finish()
}

// finishWith finishes the feed when a run has lasted for d, or has ended.
func (f *Feed) finishWith(r *run, d time.Duration) {
	select {
	case <-r.begun:
		f.finishAfter(d, r.over)
	case <-f.finished:
	}
}
