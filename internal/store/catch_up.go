package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Moment is how often a node looks for what the others have done.
const Moment = 200 * time.Millisecond

// following is a node's topics, and its queries for their versions.
type following struct {
	// looking is held through a query. It comes before mu.
	looking sync.Mutex

	mu     sync.Mutex
	topics []*Topic // only grows
	next   *look    // has not begun
}

// look is one query for the versions, and the callers' share in it.
type look struct {
	done     chan struct{}
	versions map[string]int64
	err      error
}

func (f *following) all() []*Topic {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.topics
}

func (q *Queries) versions(ctx context.Context) (map[string]int64, error) {
	rows, err := q.ListTopics(ctx)
	versions := make(map[string]int64, len(rows))
	for _, row := range rows {
		versions[row.Name] = row.Version
	}
	return versions, err
}

// latestVersions joins the next query, since one that has begun may miss a change that the
// caller knows of.
func (s *Store) latestVersions(ctx context.Context) (map[string]int64, error) {
	f := &s.following
	f.mu.Lock()
	if f.next == nil {
		f.next = &look{done: make(chan struct{})}
		go s.takeLook()
	}
	l := f.next
	f.mu.Unlock()
	select {
	case <-l.done:
		return l.versions, l.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Store) takeLook() {
	f := &s.following
	f.looking.Lock()
	defer f.looking.Unlock()
	f.mu.Lock()
	l := f.next
	f.next = nil
	f.mu.Unlock()
	defer close(l.done)
	ctx, cancel := context.WithTimeout(context.Background(), silence)
	defer cancel()
	if l.versions, l.err = s.Read.versions(ctx); l.err != nil && ctx.Err() != nil {
		l.err = errors.Join(ErrUnreachable, l.err)
	}
}

// CatchUp brings into memory every change to a topic that any node had made before the call.
// Callers at the same time share one query, and on SQLite there is none. The holder of a
// topic's lock must not call it.
func (s *Store) CatchUp(ctx context.Context) error {
	if !s.Shared() {
		return nil
	}
	versions, err := s.latestVersions(ctx)
	if err != nil {
		return err
	}
	for _, t := range s.following.all() {
		err = errors.Join(err, t.reach(ctx, versions))
	}
	return err
}

// Outdate has every topic loaded again. It is for a deletion that has cascaded into them.
func (s *Store) Outdate() {
	for _, t := range s.following.all() {
		t.outdated.Store(true)
	}
}

// Poll calls f at an interval until ctx ends, and logs the first of each run of failures. On
// SQLite, where no other node changes anything, it returns at once.
func (s *Store) Poll(ctx context.Context, interval time.Duration, log *slog.Logger, what string, f func(context.Context) error) {
	if !s.Shared() {
		return
	}
	for ticks, failing := time.Tick(interval), false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		err := f(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			log.Warn("cannot "+what, "error", err)
		}
		failing = err != nil
	}
}
