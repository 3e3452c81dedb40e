package backup

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	// stateInterval is how soon a node hears what another has recorded, and awaitInterval the
	// same for a caller who waits.
	stateInterval, awaitInterval = time.Second, 50 * time.Millisecond
	// publishDelay lets one point take in several machines' backups.
	publishDelay = 2 * time.Second
	// farewell bounds the last point, at a shutdown.
	farewell = 3 * time.Second
	// leadPatience is how long a request waits for this node's term to begin.
	leadPatience = 5 * time.Second
)

var errNotLeader = fault.New(fault.Unavailable, "this node does not lead the cluster now; try again shortly")

// Config is what a Keeper is made of.
type Config struct {
	Archive *archive.Archive
	// Claim fails unless the bucket answers, and is the one that the records refer to.
	Claim func(context.Context) error
	// Location is the bucket's URL, without credentials.
	Location string
	Store    *store.Store
	Data     datadir.Dir
	// Cluster is nil on a single host.
	Cluster  *cluster.Cluster
	Machines *machine.Manager
	Journal  *journal.Journal
	Log      *slog.Logger
}

// Keeper looks after the bucket while its node leads. On every node, it tells the machines
// what a recovery would get.
type Keeper struct {
	source
	cfg Config

	published, asked chan struct{}
	// term is the context of the latest time as the leader.
	term atomic.Pointer[context.Context]
	// surveying is held by a collection or a verification, and comes before taking. That is
	// held while a point is taken, or a collection reads its roots.
	surveying, taking turn
	// last is the newest point, and needs taking.
	last point
	// uncollected says that a collection has failed.
	uncollected atomic.Bool

	mu sync.Mutex
	// covered is coversAt by this host's clock.
	coversAt int64
	covered  time.Time
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func (t turn) do(ctx context.Context, f func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return f()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Start begins the upkeep. stop backs up the database once more, if the store answers in a moment.
func Start(ctx context.Context, cfg Config) (_ *Keeper, stop func(), _ error) {
	k := &Keeper{
		source: source{cfg.Store, cfg.Data}, cfg: cfg,
		published: make(chan struct{}, 1), asked: make(chan struct{}, 1), surveying: make(turn, 1), taking: make(turn, 1),
	}
	if err := k.db.Write(ctx, func(q *store.Queries) error { return q.EnsureRecoveryState(ctx) }); err != nil {
		return nil, nil, err
	}
	if _, err := k.refresh(ctx); err != nil {
		return nil, nil, err
	}
	cfg.Machines.SetKeeper(k)
	k.Published() // the machines have had no keeper to tell
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { k.passOn(ctx) })
	running.Go(func() { cfg.Cluster.WhileLeader(ctx, k.lead) })
	running.Go(func() {
		for k.db.Shared() && sleep(ctx, stateInterval) {
			_, _ = k.refresh(ctx) // until one succeeds, less counts as covered
		}
	})
	return k, func() {
		k.takeLast(ctx)
		cancel()
		running.Wait()
	}, nil
}

func (k *Keeper) lead(ctx context.Context) {
	k.term.Store(&ctx)
	var working sync.WaitGroup
	working.Go(func() { k.answerKnocks(ctx) })
	working.Go(func() { k.collectOnSchedule(ctx) })
	k.takePoints(ctx)
	working.Wait()
}

func (k *Keeper) takeLast(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewell)
	defer cancel()
	if !k.cfg.Cluster.Leads() {
		return
	}
	err := k.asLeader(ctx, func(ctx context.Context) error {
		_, err := k.catchUp(ctx, everything)
		return err
	})
	if err != nil {
		k.cfg.Log.Warn("the database's latest changes are backed up only at the next start", "error", err)
	}
}

// asLeader runs f for no longer than this node leads.
func (k *Keeper) asLeader(ctx context.Context, f func(context.Context) error) error {
	for end := time.Now().Add(leadPatience); ; {
		if term := k.term.Load(); term != nil && (*term).Err() == nil {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(*term, cancel)()
			err := f(ctx)
			if err != nil && (*term).Err() != nil {
				return errNotLeader
			}
			return err
		}
		if time.Now().After(end) || !sleep(ctx, awaitInterval) {
			return errNotLeader
		}
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Published asks for a point soon.
func (k *Keeper) Published() { nudge(k.published) }

func (k *Keeper) passOn(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-k.published:
		}
		if sleep(ctx, publishDelay) {
			if _, err := k.ask(ctx); err != nil {
				k.Published()
			}
		}
	}
}

// ask has the leader cover all that has been committed, and returns the time of asking.
func (k *Keeper) ask(ctx context.Context) (int64, error) {
	now, err := k.now(ctx)
	if err == nil {
		err = k.db.WriteQuickly(ctx, func(q *store.Queries) error { return q.WantRecoveryPoint(ctx, now) })
	}
	nudge(k.asked)
	return now, err
}

// refresh reads the state, and notes how far the points reach.
func (k *Keeper) refresh(ctx context.Context) (store.RecoveryState, error) {
	here := time.Now().Truncate(time.Millisecond) // first, so that a slow answer makes less count as covered
	there, clockErr := k.now(ctx)
	state, err := k.db.Read.GetRecoveryState(ctx)
	if err := errors.Join(clockErr, err); err != nil {
		return state, err
	}
	covered := here.Add(time.Duration(state.CoversAt-there) * time.Millisecond)
	k.mu.Lock()
	defer k.mu.Unlock()
	if state.CoversAt == 0 {
		k.covered = time.Time{}
	} else if state.CoversAt != k.coversAt || covered.After(k.covered) {
		k.covered = covered
	}
	k.coversAt = state.CoversAt
	return state, nil
}

// Covers reports whether a recovery would get all that was committed by then.
func (k *Keeper) Covers(t time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.covered.After(t)
}

// Await returns once Covers is true, or the leader has failed to make it so.
func (k *Keeper) Await(ctx context.Context, t time.Time) error {
	var askedAt int64
	for {
		state, err := k.refresh(ctx)
		switch {
		case err != nil || k.Covers(t):
			return err
		case askedAt == 0 || state.CoversAt > askedAt:
			if askedAt, err = k.ask(ctx); err != nil {
				return err
			}
		case state.FailedAt >= askedAt: // the cause may name the store, which is for the operator
			return fault.New(fault.Unavailable, "the machine is in the object store, but a recovery would not find it, because the server's database "+
				"could not be backed up; the server keeps trying, and its operator can run: roost backup status")
		}
		if !sleep(ctx, awaitInterval) {
			return ctx.Err()
		}
	}
}
