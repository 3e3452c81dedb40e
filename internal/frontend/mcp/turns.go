package mcp

import (
	"context"
	"sync"
)

// turns lets one call at a time change a machine's files. Models send edits of one file
// together, and each must see the one before. A file has many paths, so the turn is the
// machine's.
type turns struct {
	mu   sync.Mutex
	busy map[[2]string]chan struct{} // closed at the end of the turn
}

func (t *turns) inTurn(ctx context.Context, org, machine string, f func() error) error {
	key, mine := [2]string{org, machine}, make(chan struct{})
	for other := t.take(key, mine); other != nil; other = t.take(key, mine) {
		select {
		case <-other:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.busy, key)
		close(mine)
	}()
	return f()
}

// take returns the turn that is in the way, if there is one.
func (t *turns) take(key [2]string, mine chan struct{}) (other chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if other = t.busy[key]; other == nil {
		t.busy[key] = mine
	}
	return other
}
