package machine

import (
	"context"
	"errors"
	"net"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/wire"
)

// Door is what decides who may use a machine's URL. It is zero for a machine that
// does not exist, or is being made or destroyed.
type Door struct {
	ID     string
	Public bool
	// PrivateAccess is that of URLSettings.
	PrivateAccess string
	Sandbox       bool
	labels        string
}

// Labels returns the machine's labels.
func (d Door) Labels() []string { return decode[[]string](d.labels) }

// Door is cheap enough to ask at each request, and wakes nothing.
func (mg *Manager) Door(ref Ref) Door {
	m, err := mg.find(ref)
	if err != nil {
		return Door{}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gone || !isSettled(m.row) {
		return Door{}
	}
	return Door{ID: m.row.ID, Public: m.row.URLAuth == URLPublic, PrivateAccess: m.row.URLPrivateAccess, Sandbox: m.row.Sandbox != "", labels: m.row.Labels}
}

// PeekPorts lists the ports that a running machine listens on. It neither wakes
// the machine nor keeps it awake, so ctx needs a deadline.
func (mg *Manager) PeekPorts(ctx context.Context, ref Ref) ([]wire.Port, error) {
	m, err := mg.find(ref)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	l, awake := m.link, m.admitting
	m.mu.Unlock()
	if !awake || l == nil {
		return nil, fault.New(fault.Conflict, "%q is not running; run: roost wake %[1]s", ref.Name)
	}
	return l.agent.Ports(ctx)
}

// Dial connects to one of the machine's TCP ports. The connection may outlive the
// lease, but only a lease keeps the machine awake.
func (l *Lease) Dial(ctx context.Context, port int) (*guest.Conn, error) {
	return l.Guest().Dial(ctx, "", port)
}

// DialLink connects to a port at the guest's address, without the agent in between.
// That is much cheaper than Dial, but a hibernation cuts the connection, the guest's
// firewall applies, and a server that listens only on loopback refuses.
//
// It is not for VMs. One that is loaded from a snapshot would not learn that the
// connection is gone, and a server in it could wait for ever.
func (l *Lease) DialLink(ctx context.Context, port uint16) (net.Conn, error) {
	l.m.mu.Lock()
	r, current := l.m.run, l.m.link == l.link
	l.m.mu.Unlock()
	switch {
	case r == nil || !current:
		return nil, guest.ErrLost
	case r.boundary.Virtual:
		return nil, errors.ErrUnsupported
	}
	return r.gateway.Dial(ctx, port)
}

// Connected returns a context that ends when the connections made by Dial are lost,
// as in a stop or a restore. Leases that can share connections return the same one.
func (l *Lease) Connected() context.Context { return l.link.closed }
