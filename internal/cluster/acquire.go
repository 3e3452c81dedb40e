package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// ErrRemoved is the error of a node that no longer belongs to its cluster.
var ErrRemoved = errors.New("this node has been removed from its cluster; to use the host again, run: roost uninstall")

// ErrNoDatabase is why a node waits, in words for anyone who asks.
var ErrNoDatabase = fault.New(fault.Unavailable, "this node cannot reach its database, so it has no lease and its machines are frozen; they go on once it does")

var errLeaseHeld = fault.New(fault.Unavailable,
	"another server holds this node's lease: one from before the host restarted, or one on a copy of its data directory; this one starts once that lease ends")

// Retry calls f until it succeeds, or fails for a reason that waiting does not mend.
func Retry(ctx context.Context, waiting func(why error), f func() error) error {
	for {
		err := f()
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errLeaseHeld), errors.Is(err, store.ErrRewound):
			waiting(err)
		case store.IsDown(err):
			waiting(errors.Join(ErrNoDatabase, err))
		default:
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(retryPause):
		}
	}
}

// acquire moves the fence, so that no earlier server of this node can write any more.
func (c *Cluster) acquire(ctx context.Context) error {
	return Retry(ctx, c.cfg.Waiting, func() error {
		ctx, cancel := c.briefly(ctx)
		defer cancel()
		sent := watchdog.Now()
		if err := c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error { return c.takeLease(ctx, q) }); err != nil {
			return err
		}
		c.cfg.Store.HoldFence(c.lease.fence)
		return c.renewed(sent)
	})
}

func (c *Cluster) takeLease(ctx context.Context, q *store.Queries) error {
	if err := c.cfg.Store.CheckWitness(ctx, q); err != nil { // first, as older records may not have this node at all
		return err
	}
	id := c.cfg.Identity
	now, err := q.Clock(ctx)
	if err != nil {
		return err
	}
	row, err := q.TakeLease(ctx, store.TakeLeaseParams{Name: id.Name, PublicKey: id.fingerprint(), Holder: c.cfg.Watchdog.Holder(), Now: now})
	if errors.Is(err, store.ErrNotFound) {
		if row, err = q.GetNode(ctx, id.Name); err == nil && row.PublicKey == id.fingerprint() {
			return errLeaseHeld
		} else if err == nil || errors.Is(err, store.ErrNotFound) {
			return ErrRemoved
		}
	}
	if err != nil {
		return err
	}
	c.lease.fence = row.Fence
	if err := c.describe(ctx, q, row); err != nil {
		return err
	}
	if err := q.DeleteJoinTokens(ctx, store.DeleteJoinTokensParams{PublicKey: row.PublicKey, Now: now}); err != nil {
		return err
	}
	return c.extend(ctx, q)
}

// describe records the node's settings, unless they would strand what it has.
func (c *Cluster) describe(ctx context.Context, q *store.Queries, was store.Node) error {
	if c.cfg.Listen == "" {
		return nil
	}
	has, err := q.NodeHoldings(ctx, was.Name)
	switch {
	case err != nil:
		return err
	case has.Machines+has.Volumes == 0:
	case was.Region != c.cfg.Region:
		return fmt.Errorf("the node %s has %s, which must stay in their region; start it with --region=%s, and change that once it has none", was.Name, inWords(has), was.Region)
	case !c.cfg.Role.RunsMachines():
		return fmt.Errorf("the node %s has %s, which an api node cannot run; start it with --role=%s, and change that once it has none", was.Name, inWords(has), was.Role)
	}
	return q.DescribeNode(ctx, store.DescribeNodeParams{
		Name: was.Name, Role: string(c.cfg.Role), Region: c.cfg.Region, Address: c.address, Version: c.cfg.Version,
		FailoverAfter: c.cfg.FailoverAfter.Milliseconds(),
	})
}

// EndLease gives up the lease after Close, on a host where no machine runs. If the database
// is away, the lease ends by itself.
func (c *Cluster) EndLease(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	_ = c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error {
		now, err := q.Clock(ctx)
		if err != nil {
			return err
		}
		return q.EndLease(ctx, store.EndLeaseParams{Name: c.Name(), Fence: c.lease.fence, LeaseUntil: now})
	})
}

// TakeFence moves a dead node's fence in the caller's transaction, and reports whether it has.
// Once that commits, the node can write nothing and thaws nothing before it has read its
// records again, so the same transaction may give its machines away.
//
// The node's lease must have been over for the given time. And this node must have had the
// database for a whole lease, since after an outage the others may only need time to return.
func (c *Cluster) TakeFence(ctx context.Context, q *store.Queries, node string, overFor time.Duration) (bool, error) {
	if c == nil || node == c.Name() || c.steadyFor() < c.cfg.Lease {
		return false, nil
	}
	now, err := q.Clock(ctx)
	if err != nil {
		return false, err
	}
	rows, err := q.TakeFence(ctx, store.TakeFenceParams{Name: node, LeaseUntil: now - overFor.Milliseconds()})
	return rows > 0, err
}

// steadyFor is how long renewals have gone on without a failure or a gap.
func (c *Cluster) steadyFor() time.Duration {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	if now := watchdog.Now(); c.lease.steadySince != 0 && now < c.lease.safeUntil {
		return now - c.lease.steadySince
	}
	return 0
}
