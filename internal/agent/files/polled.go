package files

import (
	"crypto/rand"
	"errors"
	"slices"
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
	id = strings.ToLower(rand.Text())
	_, err := p.WithRoom(func() (*Queue, error) {
		q, err := open()
		if err == nil && !p.keep(id, q) {
			q.Close()
			return nil, errno.New(unix.ENOBUFS, "the machine has %d watchers, which is as many as it may; stop one", p.most)
		}
		return q, err
	})
	return id, err
}

func (p *Polled) keep(id string, q *Queue) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queues) >= p.most {
		return false
	}
	p.queues[id] = &polledQueue{q, time.Now()}
	return true
}

// WithRoom returns what open does. If that meets a limit, it closes the abandoned queues and
// tries again: nothing else gives back what a client left behind when it ended.
func (p *Polled) WithRoom(open func() (*Queue, error)) (*Queue, error) {
	q, err := open()
	if e, ok := errors.AsType[*wire.Error](err); ok && slices.Contains([]string{"ENOBUFS", "EAGAIN", "E2BIG"}, e.Code) && p.dropAbandoned() {
		return open()
	}
	return q, err
}

func (p *Polled) dropAbandoned() (dropped bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, q := range p.queues {
		if time.Since(q.asked) >= p.abandoned {
			q.Close()
			delete(p.queues, id)
			dropped = true
		}
	}
	return dropped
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
	return errno.New(unix.ENOENT, "there is no watcher %.64q: it was stopped or long left unpolled, or the machine has restarted; watch the directory again", id)
}
