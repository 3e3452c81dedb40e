package machine

import "sync"

// Change is a step in a machine's life. Before is zero for one that was created,
// and After for one that was destroyed.
type Change struct {
	Before, After      Info
	Created, Destroyed bool
	// Expired says that it was destroyed because it is a sandbox whose timeout has passed.
	Expired bool
}

type watchers struct {
	mu  sync.RWMutex
	all map[*func(Change)]struct{}
}

// Watch calls f at each change to any machine's record, until stop has returned.
// The operation that made the change waits for f, which must not block or call stop.
func (mg *Manager) Watch(f func(Change)) (stop func()) {
	w := &mg.watchers
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.all == nil {
		w.all = map[*func(Change)]struct{}{}
	}
	w.all[&f] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.all, &f)
	}
}

func (w *watchers) tell(change Change) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for f := range w.all {
		(*f)(change)
	}
}
