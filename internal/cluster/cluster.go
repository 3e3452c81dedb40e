// Package cluster makes a server one node of several: it has the node's identity and lease,
// its view of the others, the connections to them, and the choice of a leader. PostgreSQL
// decides everything, by its own clock.
//
// A nil *Cluster is a single host, which always has its lease and always leads.
package cluster

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

// Role says what a node does.
type Role string

// The roles.
const (
	All    Role = "all"
	API    Role = "api"
	Worker Role = "worker"
)

// ServesAPI reports whether clients can connect to such a node.
func (r Role) ServesAPI() bool { return r != Worker }

// RunsMachines reports whether such a node may have machines.
func (r Role) RunsMachines() bool { return r != API }

// Watchdog freezes the node's machines at a deadline.
type Watchdog interface {
	// Holder is the same for servers whose machines it watches, and differs for all others.
	Holder() string
	// Allow replaces the deadline, which is a time by watchdog.Now.
	Allow(until time.Duration) error
}

// Config describes a node.
type Config struct {
	Identity *Identity
	Store    *store.Store
	Secrets  *secret.Box
	Watchdog Watchdog

	Role                 Role
	Region, Version      string
	Lease, FailoverAfter time.Duration
	// Listen is where the node listens, and Address the host, or host and port, that others
	// dial. Without Listen it serves nothing, and the record of its settings stays as it is.
	Listen, Address string

	// Welcome returns what a joining node is told.
	Welcome func() (Welcome, error)
	// Waiting is told why Open cannot have the lease yet.
	Waiting func(why error)
	// Lost is called once if the fence moves, or the database has lost writes. By then the
	// machines are being frozen, and this Cluster never thaws them.
	Lost func()
	Log  *slog.Logger
}

// Cluster is one node's part in a cluster.
type Cluster struct {
	cfg     Config
	address string
	serving atomic.Bool

	lease      lease
	view       view
	leadership leadership
	peers      peers
	admitting  sync.Mutex

	// stir brings the next upkeep forward.
	stir       chan struct{}
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open waits until it has the node's lease, and keeps renewing it. It has the store hold the
// fence. Frozen machines stay so until Thaw, and other nodes are answered only after Serve.
func Open(ctx context.Context, cfg Config) (*Cluster, error) {
	c := &Cluster{cfg: cfg, stir: make(chan struct{}, 1)}
	c.view.refreshing = make(chan struct{}, 1)
	c.leadership.begun = make(chan struct{})
	if err := c.listen(); err != nil {
		return nil, err
	}
	if err := c.acquire(ctx); err != nil {
		c.peers.close()
		return nil, err
	}
	var background context.Context
	background, c.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.background.Go(func() { c.keepLease(background) })
	if err := c.Refresh(ctx); err != nil {
		c.Close()
		return nil, err
	}
	c.peers.serve()
	c.background.Go(func() { c.keepUp(background) })
	return c, nil
}

// Name is this node's.
func (c *Cluster) Name() string {
	if c == nil {
		return store.LocalNode
	}
	return c.cfg.Identity.Name
}

// interval is the time between renewals, and between looks at the other nodes.
func (c *Cluster) interval() time.Duration { return min(c.cfg.Lease/5, 2*time.Second) }

// briefly bounds one use of the database, so that another fits in the lease.
func (c *Cluster) briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, max(c.cfg.Lease/3, 3*time.Second))
}

// keepUp does all that may be slow, so that no renewal waits for it.
func (c *Cluster) keepUp(ctx context.Context) {
	ticker := time.NewTicker(c.interval())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-c.stir:
		}
		c.peers.cutSilent()
		c.lease.measure()
		if c.Refresh(ctx) == nil { // the renewals tell of a database that is away
			c.contend(ctx)
		}
	}
}

func (c *Cluster) stirUp() {
	select {
	case c.stir <- struct{}{}:
	default:
	}
}

// Serve opens the node to the others and lets it lead, until stop. measure is called
// between renewals. Register the handlers first.
func (c *Cluster) Serve(ctx context.Context, measure func() Report) (stop func()) {
	if c == nil {
		return func() {}
	}
	ctx = context.WithoutCancel(ctx)
	c.lease.measurer.Store(&measure)
	c.lease.measure()
	c.setServing(ctx, true)
	return func() {
		c.setServing(ctx, false)
		c.peers.stopServing(ctx)
	}
}

// setServing returns once the other nodes know. Without a database they find out later.
func (c *Cluster) setServing(ctx context.Context, serving bool) {
	c.serving.Store(serving)
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	_ = errors.Join(c.renew(ctx), c.Refresh(ctx))
	c.contend(ctx)
	c.Announce(ctx)
}

// Close stops renewing. The lease runs on, so that the next server can take it over before
// anything freezes.
func (c *Cluster) Close() {
	if c == nil {
		return
	}
	c.stop()
	c.background.Wait()
	c.leadership.end()
	c.peers.close()
}
