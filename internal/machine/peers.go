package machine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

// peering holds what private networks need on a connection's path, so that none
// asks the database.
type peering struct {
	// recovered is closed once the manager may wake machines.
	recovered chan struct{}
	// changing is held through a join, a leave and a network's deletion. It comes
	// after a machine's turn.
	changing sync.Mutex

	mu sync.Mutex // no other lock is taken under it
	// seats has the machines that have ever been on a network, by id.
	seats  map[string]*seat
	byAddr map[orgAddr]*seat
	calls  map[*peerCall]struct{}
}

// orgAddr is an address, which means something only in its organization.
type orgAddr struct {
	org  string
	addr netip.Addr
}

// seat is a machine's address.
type seat struct {
	// ref has the machine's id, so it finds no later machine of that name.
	ref  Ref
	addr netip.Addr
	// callers counts the connections to it. It needs the peering's mu.
	callers int
}

func (p *peering) load(ctx context.Context, db *store.Store) error {
	p.recovered = make(chan struct{})
	p.seats, p.byAddr, p.calls = map[string]*seat{}, map[orgAddr]*seat{}, map[*peerCall]struct{}{}
	rows, err := db.Read.PeerNumbersOnNode(ctx, db.Node())
	if err != nil {
		return fmt.Errorf("load the addresses on private networks: %w", err)
	}
	for _, row := range rows {
		addr, _ := network.PeerAddr(row.Number) // no other is stored
		p.add(&seat{ref: Ref{Org: row.Org, Name: row.Name, ID: row.ID}, addr: addr})
	}
	return nil
}

func (p *peering) add(s *seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seats[s.ref.ID], p.byAddr[orgAddr{s.ref.Org, s.addr}] = s, s
}

func (p *peering) forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s := p.seats[id]; s != nil {
		delete(p.seats, id)
		// A number from a transaction that failed may have been issued again.
		if key := (orgAddr{s.ref.Org, s.addr}); p.byAddr[key] == s {
			delete(p.byAddr, key)
		}
	}
}

func (p *peering) seatOf(id string) *seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seats[id]
}

func (p *peering) seatAt(org string, addr netip.Addr) *seat {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.byAddr[orgAddr{org, addr}]
}

// newSeat records an address for the machine that none has had before.
func (m *machine) newSeat(ctx context.Context, q *store.Queries) (*seat, error) {
	number, err := q.NextPeerNumber(ctx, m.ref.Org)
	if err != nil {
		return nil, err
	}
	addr, ok := network.PeerAddr(number)
	if !ok {
		return nil, fault.New(fault.Conflict, "the organization has used up the addresses of %s, which are never reused; use another organization", network.PeerPrefix)
	}
	return &seat{ref: Ref{Org: m.ref.Org, Name: m.ref.Name, ID: m.row.ID}, addr: addr}, q.InsertPeerNumber(ctx, store.InsertPeerNumberParams{Machine: m.row.ID, Number: number})
}

// member is a machine as private networks see it at one moment.
type member struct {
	id string
	// networks is empty once it is being destroyed.
	networks []string
	// settled says that it is neither being made nor being destroyed.
	settled bool
}

func (m *machine) member() member {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.gone || m.row.Intent == intentDestroy {
		return member{id: m.row.ID}
	}
	return member{id: m.row.ID, networks: networksOf(m.row), settled: isSettled(m.row)}
}

func isSettled(row store.Machine) bool {
	return row.Intent != intentCreate && row.Intent != intentDestroy
}

// reaches is the one judge of who may see and connect to whom.
func (m *machine) reaches(other *machine) bool {
	from, to := m.member(), other.member()
	return m.ref.Org == other.ref.Org && (to.settled || m == other) &&
		slices.ContainsFunc(from.networks, func(name string) bool { return slices.Contains(to.networks, name) })
}

// peersOf is the private networks as one machine sees them.
type peersOf struct{ m *machine }

func (m *machine) peers() network.Peers { return peersOf{m} }

var errNoPeer = errors.New("no peer has that address")

func (p peersOf) Joined() bool { return p.m.mg.peering.seatOf(p.m.member().id) != nil }

func (p peersOf) Address(name string) (netip.Addr, bool) {
	mg := p.m.mg
	if peer, err := mg.find(Ref{Org: p.m.ref.Org, Name: name}); err == nil && p.m.reaches(peer) {
		if s := mg.peering.seatOf(peer.member().id); s != nil {
			return s.addr, true
		}
	}
	return netip.Addr{}, false
}

func (p peersOf) Name(addr netip.Addr) (string, bool) {
	peer, _ := p.at(addr)
	if peer == nil {
		return "", false
	}
	return peer.ref.Name, true
}

// at returns nil unless the address is a peer's.
func (p peersOf) at(addr netip.Addr) (*machine, *seat) {
	mg := p.m.mg
	s := mg.peering.seatAt(p.m.ref.Org, addr)
	if s == nil {
		return nil, nil
	}
	peer, err := mg.find(s.ref)
	if err != nil || !p.m.reaches(peer) {
		return nil, nil
	}
	return peer, s
}
