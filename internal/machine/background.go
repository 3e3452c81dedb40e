package machine

import (
	"context"
	"time"
)

// spawn runs f in the background, unless the manager is closing.
func (mg *Manager) spawn(f func()) {
	mg.mu.Lock()
	defer mg.mu.Unlock()
	if mg.closing.Err() == nil {
		mg.background.Go(f)
	}
}

// enterBackground makes Close end the returned context and wait for leave.
func (mg *Manager) enterBackground(ctx context.Context) (_ context.Context, leave func(), _ error) {
	mg.mu.Lock()
	defer mg.mu.Unlock()
	if mg.closing.Err() != nil {
		return nil, nil, errClosing
	}
	mg.background.Add(1)
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(mg.closing, func() { cancel(errClosing) })
	return ctx, func() {
		unwatch()
		cancel(nil)
		mg.background.Done()
	}, nil
}

// every calls f at an interval until the manager closes.
func (mg *Manager) every(interval time.Duration, f func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			f()
		case <-mg.closing.Done():
			return
		}
	}
}

// keepTrying calls try in the background until it succeeds or the manager closes.
func (mg *Manager) keepTrying(try func() bool) {
	mg.spawn(func() {
		for done := false; !done; done = try() {
			select {
			case <-mg.closing.Done():
				return
			case <-time.After(rewriteEvery):
			}
		}
	})
}

// waitUntil reports whether ctx lasted.
func waitUntil(ctx context.Context, due time.Time) bool {
	select {
	case <-time.After(time.Until(due)):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
