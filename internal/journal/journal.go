// Package journal keeps two logs for each organization: the audit log of who did
// what, and the events that happened.
//
// Callers only add to a queue. One goroutine writes it in batches, and readers see
// nothing that is not on the disk, so an id that was given out never comes back.
package journal

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/store"
)

const (
	// linger is how long a record waits for others to share its write. The server's
	// sudden death loses what waits.
	linger = 50 * time.Millisecond
	// On a slow disk it waits restFactor times as long as the last write took, up to
	// maxLinger, to leave the disk to the machines.
	restFactor = 20
	maxLinger  = time.Second
	// holdPatience is how long Close waits for the holds.
	holdPatience = 2 * time.Second
	// maxQueued bounds each queue while the database takes no writes.
	maxQueued = 20_000
)

// Journal is the logs of all organizations. Audit, Emit and Hold on a nil *Journal
// do nothing.
type Journal struct {
	store *store.Store
	log   *slog.Logger

	queued  chan struct{} // tells the writer of work
	stop    context.CancelFunc
	stopped chan struct{}
	dropped atomic.Int64
	holds   atomic.Int64

	// Lock order: writing, then unsynced, then mu.
	writing sync.Mutex
	// unsynced is held while the database has records that the disk may lack.
	unsynced sync.RWMutex
	sync     func() error

	mu      sync.Mutex
	entries []Entry
	events  []Event
	lost    map[string]loss // by organization, since the last write
	folds   folds
	changed map[string]chan struct{}
	closed  bool
}

// loss counts the records that found their queue full.
type loss struct{ entries, events int }

// Open starts the writer. The journal must be closed before db.
func Open(db *store.Store, log *slog.Logger) *Journal {
	ctx, stop := context.WithCancel(context.Background())
	j := &Journal{
		store: db, log: log, sync: db.Sync, queued: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{}),
		lost: map[string]loss{}, folds: folds{}, changed: map[string]chan struct{}{},
	}
	go j.run(ctx)
	return j
}

// Audit records who did what, and does not wait. What a guest or a stranger can
// repeat at will, and any refusal, is folded beyond a rate: see Entry.Count.
func (j *Journal) Audit(e Entry) {
	if j == nil {
		return
	}
	e = e.bounded()
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed:
		j.log.Warn("an audit entry came after the log was closed", e.attrs()...)
	case j.folds.absorb(e, time.Now()):
	default:
		j.queueLocked(e)
	}
}

func (j *Journal) queueLocked(e Entry) {
	if len(j.entries) < maxQueued {
		j.entries = append(j.entries, e)
	} else {
		j.loseLocked(e.Org, loss{entries: e.Count})
	}
	j.nudge()
}

// Emit records what happened, and does not wait. The caller bounds the rate of
// what a guest can cause.
func (j *Journal) Emit(e Event) {
	if j == nil {
		return
	}
	e = e.bounded()
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.closed:
		j.log.Warn("an event came after the log was closed", e.attrs()...)
	case len(j.events) < maxQueued:
		j.events = append(j.events, e)
	default:
		j.loseLocked(e.Org, loss{events: 1})
	}
	j.nudge()
}

func (j *Journal) loseLocked(org string, more loss) {
	had := j.lost[org]
	j.lost[org] = loss{had.entries + more.entries, had.events + more.events}
	if had == (loss{}) {
		j.log.Error("the journal's queue is full, so records are being counted and not kept", "org", org)
	}
	j.dropped.Add(int64(more.entries + more.events))
}

// Dropped is how many records have found their queue full since Open.
func (j *Journal) Dropped() int64 { return j.dropped.Load() }

func (j *Journal) nudge() {
	select {
	case j.queued <- struct{}{}:
	default:
	}
}

func (j *Journal) run(ctx context.Context) {
	defer close(j.stopped)
	unfold := time.NewTicker(foldPeriod)
	defer unfold.Stop()
	var rested time.Time
	var failing bool
	for {
		select {
		case <-ctx.Done():
			return
		case <-unfold.C:
			j.unfold()
			continue
		case <-j.queued:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(linger, time.Until(rested))):
		}
		began := time.Now()
		err := j.Flush(ctx)
		if err == nil {
			rested, failing = time.Now().Add(min(restFactor*time.Since(began), maxLinger)), false
			continue
		}
		if !failing {
			j.log.Error("cannot write the audit log and the events; they wait in memory", "error", err)
		}
		rested, failing = time.Now().Add(maxLinger), true
		j.nudge()
	}
}

// unfold queues one entry for each run of entries that was folded.
func (j *Journal) unfold() {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, e := range j.folds.release(time.Now()) {
		j.queueLocked(e)
	}
}

// Hold has Close wait a little for an entry that is yet to come, until release.
func (j *Journal) Hold() (release func()) {
	if j == nil {
		return func() {}
	}
	j.holds.Add(1)
	return func() { j.holds.Add(-1) }
}

// Close writes what is queued. What the database will not take goes to the log.
func (j *Journal) Close() error {
	for deadline := time.Now().Add(holdPatience); j.holds.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	j.stop()
	<-j.stopped
	j.mu.Lock()
	j.closed = true
	j.mu.Unlock()
	j.unfold()
	err := j.Flush(context.Background())
	if err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.confessLocked()
		for _, e := range j.entries {
			j.log.Error("an audit entry could not be stored", e.attrs()...)
		}
		for _, e := range j.events {
			j.log.Error("an event could not be stored", e.attrs()...)
		}
	}
	return err
}
