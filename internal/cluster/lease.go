package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/store"
)

const (
	retryPause = 250 * time.Millisecond
	// farewell bounds what a node does only to spare the others a wait.
	farewell = 5 * time.Second
)

// lease is what a node knows of its own. Its times are by watchdog.Now.
type lease struct {
	fence    int64
	measurer atomic.Pointer[func() Report]
	report   atomic.Pointer[string]

	// renewing makes a renewal and the word to the watchdog one step.
	renewing sync.Mutex

	mu sync.Mutex
	// safeUntil is a fifth of a lease before the lease can end in the database.
	safeUntil time.Duration
	// The watchdog lets the machines run from thawedAt to allowedUntil.
	thawedAt, allowedUntil time.Duration
	// steadySince began the present run of renewals without a failure or a gap, or is 0.
	steadySince time.Duration
	// lost changes only with renewing too, so either is enough to read it.
	mayThaw, lost bool
}

// safePart is how long after a renewal was sent the node may rely on it. The rest of the
// lease covers the time that a freeze takes, and clocks that run at different rates.
func (c *Cluster) safePart() time.Duration { return c.cfg.Lease * 4 / 5 }

func (c *Cluster) extend(ctx context.Context, q *store.Queries) error {
	now, err := q.Clock(ctx)
	if err != nil {
		return err
	}
	renewal := store.RenewLeaseParams{Name: c.Name(), Fence: c.lease.fence, Now: now, Until: now + c.cfg.Lease.Milliseconds(), Serving: c.serving.Load()}
	if report := c.lease.report.Load(); report != nil {
		renewal.Report = *report
	}
	rows, err := q.RenewLease(ctx, renewal)
	if err == nil && rows == 0 {
		return store.ErrFenced
	}
	return err
}

func (c *Cluster) keepLease(ctx context.Context) {
	for pause := c.interval(); ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		switch err := c.renew(ctx); {
		case isLoss(err):
			return
		case err != nil:
			pause = retryPause
		default:
			pause = c.interval()
		}
	}
}

// isLoss reports whether err means that the node's memory can no longer be trusted.
func isLoss(err error) bool {
	return errors.Is(err, store.ErrFenced) || errors.Is(err, store.ErrRewound)
}

func (c *Cluster) renew(parent context.Context) error {
	l := &c.lease
	l.renewing.Lock()
	defer l.renewing.Unlock()
	if l.lost {
		return store.ErrFenced
	}
	ctx, cancel := c.briefly(parent)
	defer cancel()
	sent := watchdog.Now()
	err := c.cfg.Store.WriteUnfenced(ctx, func(q *store.Queries) error {
		if err := c.cfg.Store.CheckWitness(ctx, q); err != nil {
			return err
		}
		return c.extend(ctx, q)
	})
	if err == nil {
		err = c.renewed(sent)
	}
	if err == nil || parent.Err() != nil {
		return err
	}
	l.mu.Lock()
	first, lost := l.steadySince != 0, isLoss(err)
	if l.steadySince = 0; lost {
		l.lost, l.safeUntil, l.allowedUntil = true, 0, 0
	}
	l.mu.Unlock()
	if lost {
		c.cfg.Log.Warn("this node's machines stay frozen until it knows which are still its own", "reason", err)
		if err := c.cfg.Watchdog.Allow(0); err != nil {
			c.cfg.Log.Error("cannot tell the watchdog", "error", err)
		}
		c.leadership.end()
		c.cfg.Lost()
	} else if first {
		c.cfg.Log.Warn("cannot renew the lease", "error", err)
	}
	return err
}

// renewed follows a renewal that was sent at that time.
func (c *Cluster) renewed(sent time.Duration) error {
	l := &c.lease
	l.mu.Lock()
	now, first := watchdog.Now(), l.safeUntil == 0
	regained := !first && (l.steadySince == 0 || now >= l.safeUntil)
	if first || regained {
		l.steadySince = now
	}
	l.safeUntil = sent + c.safePart()
	l.mu.Unlock()
	if regained {
		c.cfg.Log.Info("the lease is renewed again")
		defer c.stirUp()
	}
	return c.allow()
}

// allow passes the deadline on to the watchdog.
func (c *Cluster) allow() error {
	l := &c.lease
	l.mu.Lock()
	until, may := l.safeUntil, l.mayThaw
	l.mu.Unlock()
	if !may {
		return nil
	}
	if err := c.cfg.Watchdog.Allow(until); err != nil {
		return fmt.Errorf("tell the watchdog: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := watchdog.Now(); now >= l.allowedUntil {
		l.thawedAt = now
	}
	l.allowedUntil = until
	return nil
}

// Thaw lets the machines run whenever the node has its lease. Before it, end every runtime
// that the records no longer give to this node.
func (c *Cluster) Thaw() error {
	c.lease.renewing.Lock()
	defer c.lease.renewing.Unlock()
	c.lease.mu.Lock()
	c.lease.mayThaw = true
	c.lease.mu.Unlock()
	return c.allow()
}

// HeldFor is the time since the machines were last frozen, or 0 while they are.
func (c *Cluster) HeldFor() time.Duration {
	if c == nil {
		return watchdog.Now()
	}
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	if now := watchdog.Now(); now < c.lease.allowedUntil {
		return max(now-c.lease.thawedAt, 1)
	}
	return 0
}

// Check returns a fault that says why, while the node has no lease.
func (c *Cluster) Check() error {
	if c == nil || c.HeldFor() > 0 {
		return nil
	}
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	if c.lease.lost {
		return store.ErrFenced
	}
	return ErrNoDatabase
}

// measure prepares the next renewal's report.
func (l *lease) measure() {
	if measure := l.measurer.Load(); measure != nil {
		text, _ := json.Marshal((*measure)()) // it has nothing that could fail
		l.report.Store(new(string(text)))
	}
}
