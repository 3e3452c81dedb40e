package machine

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/network"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// maxPeerCalls bounds the connections that peers have to one machine, so that they
	// leave it half of its own.
	maxPeerCalls = network.DefaultMaxConnections / 2
	// A closed port is tried until peerStartWait after its machine began to run, and
	// for peerLeastWait in any case, which covers a server that restarts.
	peerStartWait, peerLeastWait = 30 * time.Second, 2 * time.Second
	// peerAnswerLimit bounds the wait for a guest that does not answer at all.
	peerAnswerLimit = peerStartWait + 15*time.Second
	// peerSilence is how many idle times a silent connection keeps awake the machine
	// that it leads to, which may be working on an answer.
	peerSilence = 10
)

// peerCall is a connection from one machine to another, from its first SYN on.
type peerCall struct {
	// from is nil if another node has it. A farCall then judges the connection.
	from, to *machine
	seat     *seat // of to
	allowed  context.Context
	cut      context.CancelFunc

	mu sync.Mutex
	// lease keeps to awake. It is nil while the connection has long been silent.
	lease      *Lease
	lastActive time.Time
	silence    *time.Timer // nil if machines never idle
	ended      bool
}

func (p peersOf) Connect(ctx context.Context, to netip.AddrPort) (*network.PeerConn, error) {
	select {
	case <-p.m.mg.peering.recovered:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn, err := p.connect(ctx, to)
	if fault.KindOf(err) == fault.NotFound { // the peer may have just gone to another node
		return p.connect(ctx, to)
	}
	return conn, err
}

func (p peersOf) connect(ctx context.Context, to netip.AddrPort) (*network.PeerConn, error) {
	peer, seat := p.m.mg.seated(p.m.ref.Org, to.Addr())
	if peer == nil {
		return p.connectFar(ctx, to)
	}
	own := p.m.mg.peering.seatOf(p.m.member().id)
	if own == nil || !p.m.reaches(peer) {
		return nil, errNoPeer
	}
	return (&peerCall{from: p.m, to: peer, seat: seat}).open(ctx, own.addr, to.Port())
}

// open wakes the machine and connects to its port. The connection is cut when ctx ends.
func (c *peerCall) open(ctx context.Context, from netip.Addr, port uint16) (_ *network.PeerConn, err error) {
	c.allowed, c.cut = context.WithCancel(ctx)
	if !c.to.mg.peering.begin(c) {
		c.cut()
		return nil, network.ErrTooManyConnections
	}
	defer func() {
		if err != nil {
			c.end()
		}
	}()
	if c.forbidden() { // a leave may have looked just before the call was on record
		return nil, errNoPeer
	}
	if c.lease, err = c.wake(); err != nil {
		return nil, err
	}
	link, err := c.dial(from, port)
	if err != nil {
		return nil, err
	}
	c.watchSilence()
	return &network.PeerConn{Link: link, Allowed: c.allowed, Active: c.active, Release: c.end}, nil
}

func (p *peering) begin(c *peerCall) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.seat.callers >= maxPeerCalls {
		return false
	}
	c.seat.callers++
	p.calls[c] = struct{}{}
	return true
}

func (c *peerCall) forbidden() bool { return c.from != nil && !c.from.reaches(c.to) }

// cutForbidden ends the machine's connections that no network allows any more.
func (p *peering) cutForbidden(m *machine) {
	p.mu.Lock()
	calls := slices.Collect(maps.Keys(p.calls))
	p.mu.Unlock()
	for _, c := range calls {
		if (c.from == m || c.to == m) && c.forbidden() {
			c.cut()
		}
	}
	calling := p.farCalls(func(c *farCall) bool { return c.near == m })
	if len(m.member().networks) == 0 || m.mg.judgeFarCalls(m.mg.closing, m.ref.Org, calling) != nil {
		for _, c := range calling {
			c.cut()
		}
	}
}

// wake leaves the work to another goroutine. A wake cannot be interrupted and may
// close a gateway, and closing one waits for that gateway's calls.
func (c *peerCall) wake() (*Lease, error) {
	type result struct {
		lease *Lease
		err   error
	}
	mg, woken := c.to.mg, make(chan result)
	mg.spawn(func() {
		lease, err := mg.Use(c.allowed, c.seat.ref)
		select {
		case woken <- result{lease, err}:
			return
		case <-c.allowed.Done():
		case <-mg.closing.Done():
		}
		if err == nil {
			lease.Release()
		}
	})
	select {
	case r := <-woken:
		return r.lease, r.err
	case <-c.allowed.Done():
		return nil, errNoPeer
	case <-mg.closing.Done():
		return nil, errClosing
	}
}

// dial waits for the port. It outlasts a sleep, which the lease ends.
func (c *peerCall) dial(from netip.Addr, port uint16) (*network.PeerLink, error) {
	const firstRetry, longestRetry = 5 * time.Millisecond, 200 * time.Millisecond
	ctx, cancel := context.WithTimeout(c.allowed, peerAnswerLimit)
	defer cancel()
	asked := time.Now()
	for delay := firstRetry; ; delay = min(2*delay, longestRetry) {
		m := c.to
		m.mu.Lock()
		r, current, since := m.run, m.link == c.lease.link, store.TimeOf(m.row.LastRunningAt)
		m.mu.Unlock()
		if !current {
			return nil, guest.ErrLost
		}
		if r != nil {
			link, err := r.gateway.DialAsPeer(ctx, from, port)
			if err == nil || errors.Is(err, network.ErrTooManyConnections) || !portMayYetOpen(time.Since(asked), time.Since(since)) {
				return link, err
			}
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func portMayYetOpen(waited, running time.Duration) bool {
	return waited <= peerLeastWait || running <= peerStartWait
}

// watchSilence lets the machine sleep under an open connection that is not used.
func (c *peerCall) watchSilence() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lease.Attach()
	c.lastActive = time.Now()
	if c.silenceLimit() > 0 {
		c.silence = time.AfterFunc(c.silenceLimit(), c.checkSilence)
	}
}

func (c *peerCall) silenceLimit() time.Duration { return peerSilence * c.to.mg.cfg.Idle }

func (c *peerCall) checkSilence() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lease == nil {
		return
	}
	if left := c.silenceLimit() - time.Since(c.lastActive); left > 0 {
		c.silence.Reset(left)
		return
	}
	c.lease.Release()
	c.lease = nil
}

// active keeps both machines awake. The gateways resume one that is paused.
func (c *peerCall) active() {
	if c.from != nil {
		c.from.touch()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastActive = time.Now()
	if c.lease == nil && !c.ended {
		c.to.mu.Lock()
		c.lease = c.to.leaseLocked()
		c.to.mu.Unlock()
		c.lease.Attach()
		c.silence.Reset(c.silenceLimit())
	}
}

func (c *peerCall) end() {
	c.cut()
	p := &c.to.mg.peering
	p.mu.Lock()
	c.seat.callers--
	delete(p.calls, c)
	p.mu.Unlock()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.silence != nil {
		c.silence.Stop()
	}
	if c.lease != nil {
		c.lease.Release()
	}
	c.lease, c.ended = nil, true
}

// shedPeerConnections tells a VM that has come from a snapshot that its connections
// with peers are gone, or a server in it could wait on one for ever. gVisor resets
// them by itself.
func (m *machine) shedPeerConnections(l launched) {
	if !l.run.boundary.Virtual || m.mg.peering.seatOf(m.row.ID) == nil || !l.run.loaded() {
		return
	}
	m.mg.spawn(func() {
		ctx, cancel := context.WithTimeout(l.link.closed, runtimeTimeout)
		defer cancel()
		for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
			table, entry, err := l.link.agent.ReadFile(ctx, wire.Path{Path: path})
			if err != nil {
				continue // the guest learns at its next write
			}
			if entry.Size <= maxSocketTable {
				l.run.gateway.ProbePeerConnections(table)
			}
			_ = table.Close()
		}
	})
}

// maxSocketTable bounds what a guest may send as its list of sockets.
const maxSocketTable = 16 << 20
