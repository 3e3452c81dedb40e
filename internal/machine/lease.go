package machine

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/guest"
)

// Lease is one use of a machine. While it is held, the machine is not idle.
type Lease struct {
	m    *machine
	link *link

	// These need the machine's mu.
	attached, released bool
}

// Use wakes a machine and returns a lease on it. Many at once share one wake, and
// one that comes while the machine falls asleep wakes it again.
func (mg *Manager) Use(ctx context.Context, ref Ref) (*Lease, error) {
	m, err := mg.find(ref)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	if m.admitting && !m.run.ended() {
		defer m.mu.Unlock()
		return m.leaseLocked(), nil
	}
	m.mu.Unlock()

	var lease *Lease
	asked := time.Now()
	err = m.inTurn(ctx, func(ctx context.Context) error {
		// A failure is shared too, or a stop would wait for each request's own attempt.
		if m.wakeFailedAt.After(asked) {
			return m.wakeErr
		}
		if m.wakeErr = m.wakeForUse(ctx); isAbsence(m.wakeErr) {
			m.wakeFailedAt = time.Time{}
			return m.wakeErr
		} else if m.wakeErr != nil {
			m.wakeFailedAt = time.Now()
			return m.wakeErr
		}
		m.wakeFailedAt = time.Time{}
		m.mu.Lock()
		defer m.mu.Unlock()
		lease = m.leaseLocked()
		return nil
	})
	return lease, err
}

func (m *machine) leaseLocked() *Lease {
	m.leases++
	m.lastUsed = time.Now()
	return &Lease{m: m, link: m.link}
}

// Guest talks to the machine's agent. After a stop, a restore or a crash, its
// calls fail with guest.ErrLost.
func (l *Lease) Guest() *guest.Client { return l.link.agent }

// Environment returns the variables that the machine sets for every command.
func (l *Lease) Environment() map[string]string { return environmentOf(l.m.record()) }

// Attach says that the lease now only follows a command. A pause or hibernation
// that a user asks for may freeze it, and it goes on at the next wake.
func (l *Lease) Attach() {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if !l.attached && !l.released {
		l.attached = true
		l.m.attached++
	}
}

// Wake ends such a sleep. It does not boot a machine that has been stopped.
func (l *Lease) Wake(ctx context.Context) error {
	m := l.m
	m.mu.Lock()
	awake := m.admitting
	m.mu.Unlock()
	if awake {
		return nil
	}
	return m.inTurn(ctx, func(ctx context.Context) error {
		if m.link != l.link {
			return guest.ErrLost
		}
		return m.wake(ctx)
	})
}

// Release ends the use. It may be repeated.
func (l *Lease) Release() {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	if l.released {
		return
	}
	l.released = true
	l.m.leases--
	if l.attached {
		l.m.attached--
	}
	l.m.lastUsed = time.Now()
}

type holders struct{ all, attached int }

func (m *machine) holders() holders {
	m.mu.Lock()
	defer m.mu.Unlock()
	return holders{all: m.leases, attached: m.attached}
}

// awaitRequests gives a running machine's leases time to end, but for the attached ones.
func (m *machine) awaitRequests(limit time.Duration) {
	for end := time.Now().Add(limit); m.state() == Running && time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		if held := m.holders(); held.all == held.attached {
			return
		}
	}
}
