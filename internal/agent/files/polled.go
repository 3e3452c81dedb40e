package files

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/errno"
	"github.com/roostvm/roost/internal/wire"
)

// Polled holds queues between the calls that take from them. They live in the guest, so they
// last as long as its memory, whatever becomes of the host's server.
type Polled struct {
	most int
	// abandoned is how long a queue must go unasked before it makes room for a new one.
	abandoned time.Duration

	mu     sync.Mutex
	queues map[string]*polledQueue
}

type polledQueue struct {
	*Queue
	asked time.Time
}

// NewPolled allows so many queues.
func NewPolled(most int, abandoned time.Duration) *Polled {
	return &Polled{most: most, abandoned: abandoned, queues: map[string]*polledQueue{}}
}

// Add keeps the queue that open returns, and names it.
func (p *Polled) Add(open func() (*Queue, error)) (id string, _ error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queues) >= p.most && !p.dropAbandonedLocked() {
		return "", errno.New(unix.ENOBUFS, "the machine has %d watchers, which is as many as it may; stop one", p.most)
	}
	q, err := open()
	if err != nil {
		return "", err
	}
	id = strings.ToLower(rand.Text())
	p.queues[id] = &polledQueue{q, time.Now()}
	return id, nil
}

func (p *Polled) dropAbandonedLocked() bool {
	oldest, asked := "", time.Now().Add(-p.abandoned)
	for id, q := range p.queues {
		if !q.asked.After(asked) {
			oldest, asked = id, q.asked
		}
	}
	if oldest == "" {
		return false
	}
	p.queues[oldest].Close()
	delete(p.queues, oldest)
	return true
}

// Take returns a queue's changes. One that has missed some gives those before, and from then
// on the error.
func (p *Polled) Take(id string) ([]wire.DirChange, error) {
	p.mu.Lock()
	q := p.queues[id]
	if q != nil {
		q.asked = time.Now()
	}
	p.mu.Unlock()
	if q == nil {
		return nil, noWatcher(id)
	}
	changes, err := q.Take()
	if len(changes) > 0 {
		return changes, nil
	}
	return nil, err
}

// Remove closes a queue.
func (p *Polled) Remove(id string) error {
	p.mu.Lock()
	q := p.queues[id]
	delete(p.queues, id)
	p.mu.Unlock()
	if q == nil {
		return noWatcher(id)
	}
	q.Close()
	return nil
}

func noWatcher(id string) error {
	return errno.New(unix.ENOENT, "there is no watcher %.64q: it was stopped, or the machine has restarted; watch the directory again", id)
}
