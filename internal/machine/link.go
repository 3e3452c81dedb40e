package machine

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/guest"
)

// link is the conversation with the agent in one machine's memory. It follows
// that memory from runtime to runtime, so commands stay attached through a
// hibernation.
type link struct {
	agent *guest.Client
	// closed ends with the link, or when the manager starts to close.
	closed context.Context
	cancel context.CancelFunc
	// kept counts those who want it through a hibernation, and hold no lease.
	kept atomic.Int32

	mu       sync.Mutex
	instance driver.Instance // nil while there is no runtime
	changed  chan struct{}   // closed when instance is replaced
}

func (mg *Manager) newLink() *link {
	l := &link{changed: make(chan struct{})}
	l.closed, l.cancel = context.WithCancel(mg.closing)
	l.agent = guest.New(l.dial)
	return l
}

func (l *link) close() {
	l.cancel()
	l.agent.Close()
}

// plug points the link at a runtime, or with nil at none.
func (l *link) plug(instance driver.Instance) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.changed)
	l.instance, l.changed = instance, make(chan struct{})
}

func (l *link) dial(ctx context.Context) (net.Conn, error) {
	for {
		l.mu.Lock()
		instance, changed := l.instance, l.changed
		l.mu.Unlock()
		if instance != nil {
			return instance.Connect(ctx)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// dropLink fails everything that is attached to the machine.
func (m *machine) dropLink() {
	m.mu.Lock()
	l := m.link
	m.link = nil
	m.mu.Unlock()
	if l != nil {
		l.close()
	}
}
