package webhook

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

const (
	// patience is the age beyond which an event that fails is not tried again.
	patience = 72 * time.Hour
	// maxPause bounds the pause between attempts, also one that an endpoint asks for.
	maxPause = 10 * time.Minute
	// troublePause follows a failure of the database.
	troublePause = 5 * time.Second
	batch        = 100
)

// Result is how the delivery of an event went.
type Result string

// The results.
const (
	Delivered Result = "delivered"
	// Failed is of an attempt, and Abandoned of an event that gets no more of them.
	Failed    Result = "failed"
	Abandoned Result = "abandoned"
)

// backoff doubles from a second. It varies, so that retries do not come in step.
func backoff(failures int64) time.Duration {
	pause := min(time.Second<<min(failures-1, 20), maxPause)
	return pause - rand.N(pause/5)
}

// worker delivers to one webhook. Only it changes that webhook's row.
type worker struct {
	*Service
	id      string
	retry   chan struct{}
	stop    context.CancelFunc
	stopped chan struct{}
}

// restaff makes a change under mu, and then has a worker for each webhook, if this is a term.
func (s *Service) restaff(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	for id, w := range s.workers {
		if s.orgs[id] == "" {
			w.stop()
		}
	}
	for id, org := range s.orgs {
		if s.term != nil && s.term.Err() == nil && s.workers[id] == nil {
			s.startLocked(id, org)
		}
	}
}

func (s *Service) startLocked(id, org string) {
	ctx, stop := context.WithCancel(s.term)
	w := &worker{Service: s, id: id, retry: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	s.workers[id] = w
	s.running.Go(func() {
		defer close(w.stopped)
		defer stop()
		w.run(ctx, org)
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.workers, id); ctx.Err() == nil { // it has found its row gone
			delete(s.orgs, id)
		}
	})
}

func (s *Service) worker(id string) *worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workers[id]
}

func (w *worker) retryNow() {
	select {
	case w.retry <- struct{}{}:
	default:
	}
}

func (w *worker) run(ctx context.Context, org string) {
	for {
		changed := w.cfg.Journal.Changed(org)
		pause, err := w.catchUp(ctx)
		switch {
		case ctx.Err() != nil, errors.Is(err, store.ErrNotFound): // deleted, perhaps with its organization
			return
		case err != nil:
			w.cfg.Log.Error("cannot deliver to a webhook", "org", org, "error", err)
			changed, pause = nil, troublePause
		case pause > 0:
			changed = nil
		default:
			pause = maxPause
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-w.retry:
		case <-time.After(pause):
		}
	}
}

// catchUp delivers until no event is left, or until one fails. Then it returns how
// long to pause.
func (w *worker) catchUp(ctx context.Context) (time.Duration, error) {
	for {
		row, err := w.cfg.Store.Read.GetWebhook(ctx, w.id)
		if err != nil {
			return 0, err
		}
		page, err := w.cfg.Journal.EventsAfter(ctx, row.Org, row.Position, batch)
		if err != nil || page.Head <= row.Position {
			return 0, err
		}
		row.Position += page.Expired
		w.abandon(&row, page.Expired)
		for _, e := range page.Events {
			if !typesOf(row).Match(e.Type) {
				row.Position = e.ID
			} else if pause, err := w.deliver(ctx, &row, e); pause > 0 || err != nil {
				return pause, err
			}
		}
		if err := w.save(ctx, row); err != nil {
			return 0, err
		}
	}
}

func (w *worker) deliver(ctx context.Context, row *store.Webhook, e journal.Event) (pause time.Duration, _ error) {
	attempt := w.sender.send(ctx, *row, fmt.Sprintf("evt_%s_%d", row.ID, e.ID), e)
	now := time.Now().UnixMilli()
	switch {
	case attempt.OK:
		row.Position, row.Delivered, row.Attempts, row.LastSuccessAt = e.ID, row.Delivered+1, 0, now
		w.cfg.Attempted(row.Org, Delivered)
		return 0, w.save(ctx, *row)
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case row.Attempts == 0:
		w.cfg.Log.Warn("a webhook has begun to fail", "org", row.Org, "webhook", row.Name, "error", attempt.Error)
	}
	row.Attempts, row.LastFailureAt, row.LastError = row.Attempts+1, now, attempt.Error
	w.cfg.Attempted(row.Org, Failed)
	pause = max(w.backoff(row.Attempts), min(attempt.retryAfter, maxPause))
	if time.Since(e.Time) > patience {
		// The next may be as old, and has its own attempt without the long wait.
		row.Position, pause = e.ID, w.backoff(1)
		w.abandon(row, 1)
	}
	return pause, w.save(ctx, *row)
}

func (w *worker) abandon(row *store.Webhook, events int64) {
	if events > 0 {
		w.cfg.Log.Warn("events are given up for a webhook", "org", row.Org, "webhook", row.Name, "events", events, "last", row.Position)
	}
	row.Abandoned += events
	for range events {
		w.cfg.Attempted(row.Org, Abandoned)
	}
}

// save need not wait for the disk: a position that is lost only repeats deliveries.
func (w *worker) save(ctx context.Context, row store.Webhook) error {
	ctx = context.WithoutCancel(ctx)
	return w.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		saved, err := q.SaveWebhookProgress(ctx, store.SaveWebhookProgressParams{
			ID: row.ID, Position: row.Position, Delivered: row.Delivered, Abandoned: row.Abandoned, Attempts: row.Attempts,
			LastSuccessAt: row.LastSuccessAt, LastFailureAt: row.LastFailureAt, LastError: row.LastError,
		})
		if err == nil && saved == 0 {
			return store.ErrNotFound
		}
		return err
	})
}
