// Package listening finds the TCP ports that the guest's processes listen on.
//
// Neither kernel announces a new listener, so a watch has to poll. All watches
// share one poll, which runs only while there is a watch.
package listening

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

// The pause between polls is restFactor times what the last one took, within
// these bounds, so a guest with many sockets is polled less often.
const (
	minPause, maxPause = 250 * time.Millisecond, 2 * time.Second
	restFactor         = 50
)

// Monitor lists and watches ports. The zero value is ready for use. The lists that
// it gives out are shared, and must not be changed.
type Monitor struct {
	mu       sync.Mutex // held through a scan
	owners   owners
	ports    []wire.Port
	changed  chan struct{} // closed and replaced when ports changes
	watches  int
	stopPoll context.CancelFunc
}

// List returns the ports that are open now, in order of port and address.
func (m *Monitor) List() ([]wire.Port, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sockets, err := readSockets()
	if err != nil {
		return nil, err
	}
	slices.SortFunc(sockets, func(a, b socket) int {
		return cmp.Or(cmp.Compare(a.address.Port(), b.address.Port()), a.address.Compare(b.address), cmp.Compare(a.link, b.link))
	})
	// With SO_REUSEPORT, several sockets have one address.
	sockets = slices.CompactFunc(sockets, func(a, b socket) bool { return a.address == b.address })
	sockets = sockets[:min(len(sockets), wire.MaxPorts)]
	m.owners = m.owners.update(sockets)

	ports := make([]wire.Port, len(sockets))
	for i, s := range sockets {
		ports[i] = wire.Port{Port: int(s.address.Port()), Address: s.address.Addr().String(), PID: m.owners[s.link].pid}
	}
	// The agent's own are of no use from outside.
	ports = slices.DeleteFunc(ports, func(p wire.Port) bool { return p.PID == 1 })
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	if !slices.Equal(ports, m.ports) {
		close(m.changed)
		m.ports, m.changed = ports, make(chan struct{})
	}
	return ports, nil
}

// Watch calls report with the ports that are open now, and again after each
// change, until ctx ends or report fails.
func (m *Monitor) Watch(ctx context.Context, report func([]wire.Port) error) error {
	if _, err := m.List(); err != nil {
		return err
	}
	m.join()
	defer m.leave()
	for {
		m.mu.Lock()
		ports, changed := m.ports, m.changed
		m.mu.Unlock()
		if err := report(ports); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *Monitor) join() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches++; m.watches == 1 {
		var ctx context.Context
		ctx, m.stopPoll = context.WithCancel(context.Background())
		go m.poll(ctx)
	}
}

func (m *Monitor) leave() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.watches--; m.watches == 0 {
		m.stopPoll()
	}
}

func (m *Monitor) poll(ctx context.Context) {
	for pause := minPause; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		start := time.Now()
		_, _ = m.List() // a guest that is out of descriptors may have some next time
		pause = min(max(restFactor*min(time.Since(start), maxPause), minPause), maxPause)
	}
}
