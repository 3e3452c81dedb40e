package machine

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

// peering holds what private networks need on a connection's path, so that none
// within a node asks the database.
type peering struct {
	// recovered is closed once the manager may wake machines.
	recovered chan struct{}
	// changing is held through a join, a leave and a network's deletion. It comes
	// after a machine's turn.
	changing sync.Mutex
	// cluster is set when joined is closed. Neither happens on a single host.
	cluster *cluster.Cluster
	joined  chan struct{}

	mu sync.Mutex // no other lock is taken under it
	// seats has the machines that have ever been on a network, by id.
	seats  map[string]*seat
	byAddr map[orgAddr]*seat
	calls  map[*peerCall]struct{}
	far    map[*farCall]struct{}
	// rosters has one for each organization that has looked beyond this node.
	rosters map[string]*rosterReader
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
	p.recovered, p.joined = make(chan struct{}), make(chan struct{})
	p.far, p.rosters = map[*farCall]struct{}{}, map[string]*rosterReader{}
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
	if m.gone {
		return member{id: m.row.ID}
	}
	return memberOf(m.row)
}

func memberOf(row store.Machine) member {
	if row.Intent == intentDestroy {
		return member{id: row.ID}
	}
	return member{id: row.ID, networks: networksOf(row), settled: isSettled(row)}
}

func isSettled(row store.Machine) bool {
	return row.Intent != intentCreate && row.Intent != intentDestroy
}

// reaches is the one judge of who may see and connect to whom, within an organization.
func (m member) reaches(to member) bool {
	return (to.settled || m.id == to.id) && slices.ContainsFunc(m.networks, func(name string) bool { return slices.Contains(to.networks, name) })
}

func (m *machine) reaches(other *machine) bool {
	return m.ref.Org == other.ref.Org && m.member().reaches(other.member())
}

// peersOf is the private networks as one machine sees them.
type peersOf struct{ m *machine }

func (m *machine) peers() network.Peers { return peersOf{m} }

var errNoPeer = errors.New("no peer has that address")

func (p peersOf) Joined() bool { return p.m.mg.peering.seatOf(p.m.member().id) != nil }

func (p peersOf) Address(ctx context.Context, name string) (netip.Addr, error) {
	mg := p.m.mg
	peer, err := mg.find(Ref{Org: p.m.ref.Org, Name: name})
	if err != nil {
		far, err := p.elsewhere(ctx, func(other rosterEntry) bool { return other.Name == name })
		return far.addr(), err
	}
	if s := mg.peering.seatOf(peer.member().id); s != nil && p.m.reaches(peer) {
		return s.addr, nil
	}
	return netip.Addr{}, nil
}

func (p peersOf) Name(ctx context.Context, addr netip.Addr) (string, error) {
	peer, _ := p.m.mg.seated(p.m.ref.Org, addr)
	if peer == nil {
		far, err := p.elsewhere(ctx, entryAt(addr))
		return far.Name, err
	}
	if !p.m.reaches(peer) {
		return "", nil
	}
	return peer.ref.Name, nil
}

// seated returns nil unless this node has the machine with that address.
func (mg *Manager) seated(org string, addr netip.Addr) (*machine, *seat) {
	if s := mg.peering.seatAt(org, addr); s != nil {
		if m, err := mg.find(s.ref); err == nil {
			return m, s
		}
	}
	return nil, nil
}
