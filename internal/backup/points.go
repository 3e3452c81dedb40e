package backup

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/store"
)

const (
	// The leader looks for changes this often, and for those in logs.
	lookInterval, logInterval = 5 * time.Second, 5 * time.Minute
	// After reading the database, it rests so many times as long: before a look of its own, and
	// before one that was asked for.
	lookRest, askedRest = 50, 3
	// A failure is tried again after a time that doubles between these.
	firstRetry, longestRetry = time.Second, time.Minute
)

// care says what calls for a new point.
type care int

const (
	// records leaves the logs out, and takes the bucket to be as it was left.
	records care = iota
	everything
	// always takes a point even if nothing has changed.
	always
	// afresh also relies on no part that was sent before.
	afresh
)

// takePoints is the leader's. It begins with a point, as it cannot know what the last one lacks.
func (k *Keeper) takePoints(ctx context.Context) {
	var nextLook, nextLogs time.Time
	for how, retry := always, firstRetry; ; {
		// The row is there, so the database is away if this fails.
		state, err := k.db.Read.GetRecoveryState(ctx)
		if asked := state.WantedAt >= max(state.CoversAt, state.FailedAt+1); err == nil && (asked || time.Now().After(nextLook)) {
			if time.Now().After(nextLogs) {
				how = max(how, everything)
			}
			reading, err := k.catchUp(ctx, how)
			if err != nil {
				nextLook, retry = time.Now().Add(max(retry, lookRest*reading)), min(2*retry, longestRetry)
			} else {
				if how >= everything {
					nextLogs = time.Now().Add(max(logInterval, lookRest*reading))
				}
				nextLook, how, retry = time.Now().Add(max(lookInterval, lookRest*reading)), records, firstRetry
			}
			sleep(ctx, askedRest*reading)
		}
		select {
		case <-ctx.Done():
			return
		case <-k.asked:
		case <-time.After(stateInterval):
		}
	}
}

// catchUp takes a point if one is called for, and records the outcome. It returns the time for
// which it read the database.
func (k *Keeper) catchUp(ctx context.Context, how care) (reading time.Duration, _ error) {
	err := k.taking.do(ctx, func() (err error) {
		if reading, err = k.catchUpInTurn(ctx, how); err != nil && ctx.Err() == nil {
			k.noteFailure(ctx, err)
		}
		_, _ = k.refresh(ctx) // until one succeeds, less counts as covered
		return err
	})
	return reading, err
}

func (k *Keeper) catchUpInTurn(ctx context.Context, how care) (time.Duration, error) {
	var looking time.Duration
	if how < always {
		began := time.Now()
		same, err := k.unchanged(ctx, how)
		if looking = time.Since(began); same || err != nil {
			return looking, err
		}
	}
	a := k.cfg.Archive
	if err := k.cfg.Claim(ctx); err != nil {
		return looking, err
	}
	names, state, err := ownPoints(ctx, a, k.db)
	if err != nil {
		return looking, err
	}
	if k.last.name != names.newest() {
		k.last, _ = readPoint(ctx, a, names.newest()) // without it, every part is put again
	}
	latest := pointName(state.Latest)
	next := taking{name: latest.next(max(latest.generation(), 1), time.Now()), latest: latest}
	if how != afresh {
		next.known = k.last.parts()
	}
	p, reading, err := k.take(ctx, a, next)
	if err != nil {
		return looking + reading, err
	}
	k.last = p
	for _, old := range append(names, p.name).expired(time.Now()) {
		_ = a.DeleteNamed(ctx, old.object()) // the next point tries again
	}
	return looking + reading, nil
}

// unchanged reports whether the last point will do, and then has it cover what was asked for.
func (k *Keeper) unchanged(ctx context.Context, how care) (bool, error) {
	began, clockErr := k.now(ctx)
	state, err := k.db.Read.GetRecoveryState(ctx)
	if err := errors.Join(clockErr, err); err != nil || state.Latest != string(k.last.name) || state.Failure != "" {
		return false, err
	}
	now, err := k.read(ctx, how == everything, nil, nil)
	if err != nil || now.Digests.Records != k.last.Digests.Records {
		return false, err
	}
	if how == everything {
		if names, err := listPoints(ctx, k.cfg.Archive); err != nil || names.newest() != k.last.name || now.Digests != k.last.Digests {
			return false, err
		}
	}
	if state.WantedAt >= state.CoversAt {
		err = k.cover(ctx, k.last.name, began)
	}
	return true, err
}

// noteFailure tells of the first of a row of failures.
func (k *Keeper) noteFailure(ctx context.Context, cause error) {
	failure := explain(cause)
	now, clockErr := k.now(ctx)
	before, err := k.db.Read.GetRecoveryState(ctx)
	if err = errors.Join(clockErr, err); err == nil {
		err = k.db.Write(ctx, func(q *store.Queries) error {
			if errors.Is(cause, errNotOwner) { // whose points have replaced this server's
				if err := q.CoverNothing(ctx); err != nil {
					return err
				}
			}
			return q.FailRecoveryPoint(ctx, store.FailRecoveryPointParams{Failure: failure, FailedAt: now})
		})
	}
	if err != nil || before.Failure == "" {
		const message = "the database is not backed up for now, and the server keeps trying"
		k.cfg.Log.Warn(message, "error", errors.Join(cause, err))
		k.cfg.Journal.Emit(journal.Event{Org: store.DefaultOrg, Type: "backup.failed", Message: message})
	}
}

// explain is for the operator.
func explain(err error) string {
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return f.Message
	}
	return "the server's log has the cause"
}
