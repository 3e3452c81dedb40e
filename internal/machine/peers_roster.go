package machine

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
)

const (
	// After a burst, a node reads an organization's roster once in rosterPace, whatever its
	// guests ask.
	rosterPace, rosterBurst = 50 * time.Millisecond, 20
	rosterTimeout           = 10 * time.Second
)

// rosterEntry is a machine of any node, as the database has it. The zero one is on no network.
type rosterEntry store.RosterRow

func (l rosterEntry) addr() netip.Addr {
	addr, _ := network.PeerAddr(l.Number)
	return addr
}

func (l rosterEntry) member() member {
	return memberOf(store.Machine{ID: l.ID, Networks: l.Networks, Intent: l.Intent})
}

func entryAt(addr netip.Addr) func(rosterEntry) bool {
	return func(l rosterEntry) bool { return l.addr() == addr }
}

// roster has an organization's machines that are on networks.
type roster []store.RosterRow

func (r roster) find(wanted func(rosterEntry) bool) rosterEntry {
	if i := slices.IndexFunc(r, func(row store.RosterRow) bool { return wanted(rosterEntry(row)) }); i >= 0 {
		return rosterEntry(r[i])
	}
	return rosterEntry{}
}

// rosterReader lets those who ask together share a reading.
type rosterReader struct {
	query func() (roster, error)

	// turn holds a value through a query and the wait before it, and due needs it.
	turn chan struct{}
	due  time.Time

	mu   sync.Mutex
	next *rosterReading // has not begun
}

type rosterReading struct {
	done   chan struct{}
	roster roster
	err    error
}

// read joins the next reading, since one that has begun may miss a join or a leave that has
// been answered.
func (r *rosterReader) read(ctx context.Context) (roster, error) {
	r.mu.Lock()
	if r.next == nil {
		r.next = &rosterReading{done: make(chan struct{})}
		go r.take(r.next)
	}
	next := r.next
	r.mu.Unlock()
	select {
	case <-next.done:
		return next.roster, next.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (r *rosterReader) take(next *rosterReading) {
	defer close(next.done)
	r.turn <- struct{}{}
	defer func() { <-r.turn }()
	if rested := time.Now().Add(-rosterBurst * rosterPace); r.due.Before(rested) {
		r.due = rested
	}
	r.due = r.due.Add(rosterPace)
	time.Sleep(time.Until(r.due))
	r.mu.Lock()
	r.next = nil
	r.mu.Unlock()
	next.roster, next.err = r.query()
}

func (mg *Manager) roster(ctx context.Context, org string) (roster, error) {
	p := &mg.peering
	p.mu.Lock()
	if p.rosters[org] == nil {
		p.rosters[org] = &rosterReader{turn: make(chan struct{}, 1), query: func() (roster, error) {
			ctx, cancel := context.WithTimeout(mg.closing, rosterTimeout)
			defer cancel()
			return mg.cfg.Store.Read.Roster(ctx, org)
		}}
	}
	reader := p.rosters[org]
	p.mu.Unlock()
	return reader.read(ctx)
}

// elsewhere finds a peer that this node does not have. It returns the zero one if there is none.
func (p peersOf) elsewhere(ctx context.Context, wanted func(rosterEntry) bool) (rosterEntry, error) {
	if !p.m.mg.cfg.Store.Shared() || len(p.m.member().networks) == 0 {
		return rosterEntry{}, nil
	}
	all, err := p.m.mg.roster(ctx, p.m.ref.Org)
	if found := all.find(wanted); p.m.member().reaches(found.member()) {
		return found, nil
	}
	return rosterEntry{}, err
}
