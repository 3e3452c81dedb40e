package machine

import (
	"context"

	"github.com/roostvm/roost/internal/guest"
)

// Carry makes a Conn of a connection that was made through the lease's Guest. The Conn
// has a lease of its own, so l may have been released. It wakes nothing, so a guest
// cannot undo a pause by connecting.
func (l *Lease) Carry(conn *guest.Conn) *Conn {
	l.m.mu.Lock()
	defer l.m.mu.Unlock()
	own := l.m.leaseLocked()
	own.link, own.attached = l.link, true
	l.m.attached++
	open, cancel := context.WithCancel(context.Background())
	return &Conn{Conn: conn, lease: own, open: open, cancel: cancel}
}

// KeepLink makes the calls to the lease's Guest last through hibernation, as they do while
// a lease is held, but lets the machine sleep. Call it before Release, and call letGo once.
func (l *Lease) KeepLink() (letGo func()) {
	l.link.kept.Add(1)
	return func() { l.link.kept.Add(-1) }
}
