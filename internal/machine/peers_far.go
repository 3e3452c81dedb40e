package machine

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// peerService takes connections from other nodes' machines.
	peerService = "peer"
	// farReview is how often such connections are judged again. The other node's own cut
	// goes unnoticed while a guest does not read what came before it.
	farReview = 2 * time.Second
)

// farCall is this node's half of a connection between machines on two nodes. Each half is
// on record before it is judged, so that a leave either finds it or is seen by it.
type farCall struct {
	near *machine
	// id and node are those of the machine at the other end.
	id, node string
	allowed  context.Context
	cut      context.CancelFunc
}

func (p *peering) beginFar(ctx context.Context, near *machine, id, node string) (_ *farCall, end func()) {
	c := &farCall{near: near, id: id, node: node}
	c.allowed, c.cut = context.WithCancel(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.far[c] = struct{}{}
	return c, func() {
		c.cut()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.far, c)
	}
}

func (p *peering) farCalls(wanted func(*farCall) bool) []*farCall {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(p.far)), func(c *farCall) bool { return !wanted(c) })
}

// other returns the machine at the other end, unless that has left its node.
func (c *farCall) other(all roster) rosterEntry {
	return all.find(func(l rosterEntry) bool { return l.ID == c.id && l.Node == c.node })
}

// judgeFarCalls cuts those of an organization's calls that no network allows any more.
func (mg *Manager) judgeFarCalls(ctx context.Context, org string, calls []*farCall) error {
	if len(calls) == 0 {
		return nil
	}
	all, err := mg.roster(ctx, org)
	if err != nil {
		return err
	}
	for _, c := range calls {
		// The machine that has called may be one that is still being made.
		if near, far := c.near.member(), c.other(all).member(); !near.reaches(far) && !far.reaches(near) {
			c.cut()
		}
	}
	return nil
}

// ServePeers joins the private networks of this node to those of the others. Call it once.
func (mg *Manager) ServePeers(c *cluster.Cluster) {
	if c == nil {
		return
	}
	mg.peering.cluster = c
	close(mg.peering.joined)
	c.Handle(peerService, http.HandlerFunc(mg.answerFar))
	mg.spawn(func() {
		mg.cfg.Store.Poll(mg.closing, farReview, mg.cfg.Log, "review the connections with other nodes' machines", func(ctx context.Context) (err error) {
			byOrg := map[string][]*farCall{}
			for _, c := range mg.peering.farCalls(func(*farCall) bool { return true }) {
				byOrg[c.near.ref.Org] = append(byOrg[c.near.ref.Org], c)
			}
			for org, calls := range byOrg {
				err = errors.Join(err, mg.judgeFarCalls(ctx, org, calls))
			}
			return err
		})
	})
}

// connectFar is connect for an address that no machine of this node has.
func (p peersOf) connectFar(ctx context.Context, to netip.AddrPort) (_ *network.PeerConn, err error) {
	peering := &p.m.mg.peering
	peer, err := p.elsewhere(ctx, entryAt(to.Addr()))
	if err != nil {
		return nil, err
	} else if peer.ID == "" {
		return nil, errNoPeer
	}
	select {
	case <-peering.joined:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	// A leave that does not find the call has been committed, so the peer's node sees it.
	c, end := peering.beginFar(ctx, p.m, peer.ID, peer.Node)
	stream, err := peering.cluster.Dial(c.allowed, peer.Node, peerService, url.Values{
		"org": {p.m.ref.Org}, "from": {p.m.member().id}, "to": {to.String()},
	})
	if err != nil {
		end()
		return nil, err
	}
	return &network.PeerConn{Far: wire.NewPipe(stream), Allowed: c.allowed, Active: p.m.touch, Release: end}, nil
}

// answerFar takes the calling node's word only for which of its own machines calls.
func (mg *Manager) answerFar(w http.ResponseWriter, r *http.Request) {
	params := r.URL.Query()
	to, _ := netip.ParseAddrPort(params.Get("to")) // no machine has the zero address
	m, seat := mg.seated(params.Get("org"), to.Addr())
	if m == nil {
		_, _ = mg.takeInAll(r.Context()) // it may have just come, and is otherwise refused
		m, seat = mg.seated(params.Get("org"), to.Addr())
	}
	if m == nil {
		cluster.Refuse(w, fault.New(fault.NotFound, "the node %s has no machine at %s", mg.node(), to.Addr()))
		return
	}
	c, end := mg.peering.beginFar(r.Context(), m, params.Get("from"), cluster.Caller(r.Context()))
	defer end()
	conn, err := c.open(seat, to.Port())
	if err != nil {
		cluster.Refuse(w, err)
		return
	}
	defer conn.Release()
	defer conn.Link.Close()
	if stream, err := cluster.Accept(w); err == nil {
		conn.Answer(wire.NewPipe(stream))
	}
}

func (c *farCall) open(to *seat, port uint16) (*network.PeerConn, error) {
	all, err := c.near.mg.roster(c.allowed, c.near.ref.Org)
	if err != nil {
		return nil, err
	}
	from := c.other(all)
	if !from.member().reaches(c.near.member()) {
		return nil, errNoPeer
	}
	return (&peerCall{to: c.near, seat: to}).open(c.allowed, from.addr(), port)
}

// takeSeat gives a machine that has come from another node the address that it had there.
func (m *machine) takeSeat(ctx context.Context) error {
	id := m.member().id
	number, err := m.mg.cfg.Store.Read.PeerNumberOf(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	addr, _ := network.PeerAddr(number) // no other is stored
	m.mg.peering.add(&seat{ref: Ref{Org: m.ref.Org, Name: m.ref.Name, ID: id}, addr: addr})
	return nil
}
