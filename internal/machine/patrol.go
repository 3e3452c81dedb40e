package machine

import (
	"sync"
	"time"
)

// lull is the longest that a patrol rests.
const lull = 30 * time.Second

// stirs tells the patrols that something has happened. Its zero value is ready.
type stirs struct {
	mu   sync.Mutex // no other lock is taken under it
	next chan struct{}
}

// coming returns a channel that the next stir closes.
func (s *stirs) coming() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *stirs) stir() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// patrol calls look at an interval until the manager closes. look says for how long it will
// have nothing to do unless the manager is stirred, and is spared the calls until then.
// All patrols count from the same instant, so that the server wakes once for several.
func (mg *Manager) patrol(interval time.Duration, look func() (rest time.Duration)) {
	for {
		now := time.Now()
		if !waitUntil(mg.closing, now.Add(interval-time.Duration(now.UnixNano())%interval)) {
			return
		}
		stirred := mg.stirs.coming()
		if rest := min(look(), lull); rest > interval {
			select {
			case <-time.After(rest - interval):
			case <-stirred:
			case <-mg.closing.Done():
			}
		}
	}
}

// worklist is the machines that a patrol has to see to. Its zero value is empty.
type worklist struct {
	mu       sync.Mutex // no other lock is taken under it
	machines map[*machine]struct{}
}

// add stirs the manager, unless the machine is on the list already.
func (w *worklist) add(m *machine) {
	if w.keep(m) {
		m.mg.stirs.stir()
	}
}

// keep is add for the patrol itself, and reports whether the machine is new to the list.
func (w *worklist) keep(m *machine) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.machines == nil {
		w.machines = map[*machine]struct{}{}
	}
	_, had := w.machines[m]
	w.machines[m] = struct{}{}
	return !had
}

func (w *worklist) empty() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.machines) == 0
}

// take empties the list, and returns those of its machines that the manager still has.
func (w *worklist) take() (taken []*machine) {
	w.mu.Lock()
	all := w.machines
	w.machines = nil
	w.mu.Unlock()
	for m := range all {
		m.mu.Lock()
		if !m.gone {
			taken = append(taken, m)
		}
		m.mu.Unlock()
	}
	return taken
}
