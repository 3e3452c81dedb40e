package meter

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/roostvm/roost/internal/store"
)

const (
	// refreshInterval is how often a node reads what the others have recorded of an organization
	// with a limit on disk or runtime, and slowRefresh the same for any other.
	refreshInterval = 2 * time.Second
	slowRefresh     = time.Minute
	tidyInterval    = time.Hour
)

// readStanding reads what all nodes have recorded of an organization. take needs mu, and no
// Flush may come between the two.
func (mt *Meter) readStanding(ctx context.Context, name string, window time.Duration) (take func(*org), _ error) {
	db, now := mt.cfg.Store, mt.now()
	var (
		elsewhere               int64
		creations               []int64
		storedErr, creationsErr error
	)
	runtime, err := db.Read.RuntimeSince(ctx, store.RuntimeSinceParams{Org: name, StartAt: monthOf(now)})
	if db.Shared() {
		elsewhere, storedErr = db.Read.StoredElsewhere(ctx, store.StoredElsewhereParams{Org: name, Node: db.Node()})
		creations, creationsErr = db.Read.CreationsAfter(ctx, store.CreationsAfterParams{Org: name, CreatedAt: now - window.Milliseconds()})
	}
	return func(o *org) {
		if o.turnMonth(now); o.month == monthOf(now) {
			o.runtime = runtime + o.unwrittenRuntime()
		}
		if db.Shared() {
			o.disk.measured += elsewhere - o.disk.elsewhere
			o.disk.elsewhere, o.creations, o.refreshedAt = elsewhere, creations, now
		}
	}, errors.Join(err, storedErr, creationsErr)
}

func (o *org) unwrittenRuntime() (millis int64) {
	for _, s := range o.subjects {
		for start, a := range s.unwritten {
			if start >= o.month {
				millis += a.RunningMillis
			}
		}
	}
	return millis
}

// Refresh takes in what the other nodes have recorded of an organization.
func (mt *Meter) Refresh(ctx context.Context, org string) error {
	if !mt.cfg.Store.Shared() {
		return nil
	}
	mt.flushing.Lock()
	defer mt.flushing.Unlock()
	take, err := mt.readStanding(ctx, org, mt.Limits(org).CreationWindow)
	mt.mu.Lock()
	defer mt.mu.Unlock()
	if o := mt.orgs[org]; o != nil && err == nil {
		take(o)
	}
	return err
}

// Follow keeps refreshing the organizations, until ctx ends.
func (mt *Meter) Follow(ctx context.Context, log *slog.Logger) {
	mt.cfg.Store.Poll(ctx, refreshInterval, log, "follow the other nodes' usage", func(ctx context.Context) error {
		var due []string
		mt.mu.Lock()
		for name, o := range mt.orgs {
			if o.limits.DiskBytes != None || o.limits.Runtime != None || mt.now()-o.refreshedAt >= slowRefresh.Milliseconds() {
				due = append(due, name)
			}
		}
		unreleased := mt.unreleased
		mt.unreleased = nil
		mt.mu.Unlock()
		for _, claim := range unreleased {
			mt.releaseClaim(claim)
		}
		for _, name := range due {
			if err := mt.Refresh(ctx, name); err != nil {
				return err
			}
		}
		return nil
	})
}

// Lead does what one node does for all, until ctx ends: it tidies the usage, and lets Review
// tell the journal.
func (mt *Meter) Lead(ctx context.Context, log *slog.Logger) {
	lead := func(leading bool) {
		mt.mu.Lock()
		defer mt.mu.Unlock()
		mt.leading = leading
	}
	lead(true)
	defer lead(false)
	for ticks := time.Tick(tidyInterval); ctx.Err() == nil; {
		if err := mt.Tidy(ctx); err != nil && ctx.Err() == nil {
			log.Error("cannot merge old usage", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-ticks:
		}
	}
}

// Disown stops a node's record of a machine or a volume from counting as stored. Call it in the
// transaction that gives the thing with this id to another node.
func Disown(ctx context.Context, q *store.Queries, node, id string) error {
	return q.RetireUsageSubjects(ctx, store.RetireUsageSubjectsParams{Node: node, Subject: id, Now: time.Now().UnixMilli()})
}

// DisownAll is Disown for all that a node has, when it has lost its machines.
func DisownAll(ctx context.Context, q *store.Queries, node string) error {
	return errors.Join(Disown(ctx, q, node, ""), q.DeleteUsageReadingsOfNode(ctx, node), q.DeleteRunningClaimsOfNode(ctx, node))
}
