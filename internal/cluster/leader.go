package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/store"
)

// term is one unbroken time as the leader.
type term struct {
	ctx    context.Context
	cancel context.CancelFunc
	// until is by watchdog.Now, and expiry ends the term then.
	until  time.Duration
	expiry *time.Timer
	// working counts the calls of WhileLeader's functions, which only a live term gains.
	working int
}

type leadership struct {
	contending sync.Mutex

	mu sync.Mutex
	// term may have ended. It is nil once the database has been told.
	term *term
	// begun is closed and replaced when a term begins.
	begun chan struct{}
}

// Leader names the node that leads, as it was last read. For a moment there may be none.
func (c *Cluster) Leader() (name string, ok bool) {
	name = c.sight().leader
	return name, name != ""
}

// Leads reports whether this node leads now.
func (c *Cluster) Leads() bool {
	if c == nil {
		return true
	}
	c.leadership.mu.Lock()
	defer c.leadership.mu.Unlock()
	return c.leadership.term.live()
}

func (t *term) live() bool { return t != nil && t.ctx.Err() == nil && watchdog.Now() < t.until }

// WhileLeader calls f once for each time that this node comes to lead, and returns when ctx
// has ended and f has returned. The context of f ends before another node can lead. On a
// single host it is just f(ctx).
func (c *Cluster) WhileLeader(ctx context.Context, f func(context.Context)) {
	if c == nil {
		f(ctx)
		return
	}
	l := &c.leadership
	for ctx.Err() == nil {
		l.mu.Lock()
		t, next := l.term, l.begun
		leads := t.live()
		if leads {
			t.working++
		}
		l.mu.Unlock()
		if leads {
			l.work(ctx, t, f)
		}
		select {
		case <-next:
		case <-ctx.Done():
		}
	}
}

func (l *leadership) work(ctx context.Context, t *term, f func(context.Context)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ctx, cancel)()
	f(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	t.working--
}

// contend claims, keeps or gives up the lead. After a failure the term runs out by itself.
func (c *Cluster) contend(ctx context.Context) {
	l := &c.leadership
	l.contending.Lock()
	defer l.contending.Unlock()
	ctx, cancel := c.briefly(ctx)
	defer cancel()
	s := c.sight()
	better := !c.cfg.Role.ServesAPI() && slices.ContainsFunc(s.nodes, func(n Node) bool { return n.Serving && n.Role.ServesAPI() })
	switch {
	case !c.serving.Load() || better:
		c.resign(ctx)
	case c.Check() == nil && (s.leader == "" || s.leader == c.Name()):
		c.claim(ctx)
	}
}

func (c *Cluster) claim(ctx context.Context) {
	sent := watchdog.Now()
	var rows int64
	err := c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error {
		now, err := q.Clock(ctx)
		if err == nil {
			rows, err = q.ClaimLeader(ctx, store.ClaimLeaderParams{Node: c.Name(), Fence: c.lease.fence, Now: now, Until: now + c.cfg.Lease.Milliseconds()})
		}
		return err
	})
	if err == nil && rows > 0 && c.leadership.extend(sent+c.safePart()) {
		c.cfg.Log.Info("this node leads the cluster")
		_ = c.Refresh(ctx) // or the next upkeep does
		c.Announce(ctx)
	}
}

// extend reports whether a term has begun.
func (l *leadership) extend(until time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, left := l.term, until-watchdog.Now()
	if t.live() && t.expiry.Stop() {
		t.until = until
		t.expiry.Reset(left)
		return false
	}
	if t != nil {
		t.cancel()
	}
	t = &term{until: until}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	t.expiry = time.AfterFunc(left, t.cancel)
	close(l.begun)
	l.term, l.begun = t, make(chan struct{})
	return true
}

// end ends the term if there is one, and reports whether its work is still going on.
func (l *leadership) end() (had, working bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.term == nil {
		return false, false
	}
	l.term.expiry.Stop()
	l.term.cancel()
	return true, l.term.working > 0
}

// resign lets another node lead as soon as this one's work has stopped.
func (c *Cluster) resign(ctx context.Context) {
	l := &c.leadership
	had, working := l.end()
	for ; working && ctx.Err() == nil; _, working = l.end() {
		time.Sleep(5 * time.Millisecond)
	}
	if !had && c.sight().leader != c.Name() || working {
		return
	}
	err := c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error {
		return q.ResignLeader(ctx, store.ResignLeaderParams{Leader: c.Name(), Fence: c.lease.fence})
	})
	if err == nil {
		l.mu.Lock()
		l.term = nil
		l.mu.Unlock()
		_ = c.Refresh(ctx) // or the next upkeep does
		c.Announce(ctx)
	}
}
