package machine

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/roostvm/roost/internal/store"
)

const eventPortUnavailable = "port_unavailable"

// PublishedPort is the record of a port of the host that leads into a machine. It
// goes with the machine, and a fork does not get it.
type PublishedPort struct {
	Machine   Ref
	MachineID string
	Host      netip.AddrPort
	Port      int
	Created   time.Time
}

// PortStatus is a published port as its server finds it.
type PortStatus struct {
	PublishedPort
	Listening bool
	// Problem says why it is not listening, or why its last connection failed.
	Problem string
}

// Ref names the port's own machine, and no later one of its name.
func (p PublishedPort) Ref() Ref {
	return Ref{Org: p.Machine.Org, Name: p.Machine.Name, ID: p.MachineID}
}

// PublishedPorts returns the records of this node's machines, or of every node's, oldest first.
func (mg *Manager) PublishedPorts(ctx context.Context, everywhere bool) ([]PublishedPort, error) {
	return mg.publishedPorts(ctx, mg.cfg.Store.Read, everywhere)
}

func (mg *Manager) publishedPorts(ctx context.Context, q *store.Queries, everywhere bool) ([]PublishedPort, error) {
	rows, err := q.PublishedPorts(ctx, store.PublishedPortsParams{Node: mg.node(), Everywhere: everywhere})
	if err != nil {
		return nil, err
	}
	ports := make([]PublishedPort, len(rows))
	for i, row := range rows {
		address, err := netip.ParseAddr(row.HostAddress)
		if err != nil {
			return nil, fmt.Errorf("read a published port of %s: %w", row.Name, err)
		}
		ports[i] = PublishedPort{
			Machine: Ref{Org: row.Org, Name: row.Name}, MachineID: row.Machine,
			Host: netip.AddrPortFrom(address, uint16(row.HostPort)), Port: int(row.Port), Created: store.TimeOf(row.CreatedAt),
		}
	}
	return ports, nil
}

// RecordPort keeps a record. Like ForgetPort, it does not wait for the machine's turn.
func (mg *Manager) RecordPort(ctx context.Context, p PublishedPort) error {
	return mg.unlessGone(p, mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return p.insert(ctx, q) }))
}

// ClaimPort is RecordPort for a cluster. choose gets the records of every node, which gain
// none meanwhile, and returns the host's address and port or refuses.
func (mg *Manager) ClaimPort(ctx context.Context, p PublishedPort, choose func(taken []PublishedPort) (netip.AddrPort, error)) (PublishedPort, error) {
	err := mg.cfg.Store.WriteAlone(ctx, "ports", func(q *store.Queries) error {
		taken, err := mg.publishedPorts(ctx, q, true)
		if err != nil {
			return err
		}
		if p.Host, err = choose(taken); err != nil {
			return err
		}
		return p.insert(ctx, q)
	})
	return p, mg.unlessGone(p, err)
}

func (p PublishedPort) insert(ctx context.Context, q *store.Queries) error {
	return q.InsertPublishedPort(ctx, store.InsertPublishedPortParams{
		Machine: p.MachineID, HostAddress: p.Host.Addr().String(), HostPort: int64(p.Host.Port()),
		Port: int64(p.Port), CreatedAt: p.Created.UnixMilli(),
	})
}

func (mg *Manager) unlessGone(p PublishedPort, err error) error {
	if err != nil && mg.ownerOf(p) == nil {
		return notFound(p.Machine)
	}
	return err
}

// ForgetPort deletes a record, if it is there.
func (mg *Manager) ForgetPort(ctx context.Context, p PublishedPort) error {
	return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		return q.DeletePublishedPort(ctx, store.DeletePublishedPortParams{Machine: p.MachineID, HostPort: int64(p.Host.Port())})
	})
}

// UsePort is Use for the port's own machine, and never for a later one of its name.
func (mg *Manager) UsePort(ctx context.Context, p PublishedPort) (*Lease, error) {
	if mg.cfg.Store.Shared() {
		if _, err := mg.Locate(ctx, p.Ref()); err != nil { // which takes in one that has just come
			return nil, err
		}
	}
	lease, err := mg.Use(ctx, p.Machine)
	if err == nil && lease.m != mg.ownerOf(p) {
		lease.Release()
		return nil, notFound(p.Machine)
	}
	return lease, err
}

// ReportPort adds an event to the machine of a port that cannot be listened on.
func (mg *Manager) ReportPort(p PublishedPort, problem string) {
	if m := mg.ownerOf(p); m != nil {
		m.inBackground("report a port", func(ctx context.Context) error {
			m.event(ctx, eventPortUnavailable, nil, fmt.Sprintf("port %d is not published for now, and the server keeps trying: %s", p.Port, problem))
			return nil
		})
	}
}

// ownerOf returns nil if the port's machine has been destroyed, or is about to be.
func (mg *Manager) ownerOf(p PublishedPort) *machine {
	m, err := mg.find(p.Machine)
	if err != nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.row.ID != p.MachineID || m.row.Intent == intentDestroy {
		return nil
	}
	return m
}
