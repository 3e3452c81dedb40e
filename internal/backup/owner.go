package backup

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/objects"
	"github.com/roostvm/roost/internal/store"
)

// A recovery knocks, and a server that still uses the bucket answers.
const (
	knockObject, answerObject = "knock", "answer"
	knockInterval             = 5 * time.Second
	// DefaultWait is long enough for an answer.
	DefaultWait = 3 * knockInterval
)

var errNotOwner = fault.New(fault.Conflict, "the backups in this object store are another server's, which may have been recovered from this one, "+
	"or be a later copy of it; give --object-store an empty prefix, or to continue from those backups, run in an empty data directory: roost recover")

// CheckOwner fails if the bucket's newest recovery point is not this database's. Two databases
// in one bucket would collect each other's chunks.
func CheckOwner(ctx context.Context, a *archive.Archive, db *store.Store) error {
	_, _, err := ownPoints(ctx, a, db)
	return err
}

// ownPoints is CheckOwner, and returns what that goes by.
func ownPoints(ctx context.Context, a *archive.Archive, db *store.Store) (names pointNames, state store.RecoveryState, _ error) {
	id, err := a.ID(ctx)
	if err != nil {
		return nil, state, err
	}
	// In this order, as a point is recorded before it is named.
	if names, err = listPoints(ctx, a); err != nil {
		return nil, state, err
	}
	if state, err = db.Read.GetRecoveryState(ctx); err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, state, err
	}
	if len(names) > 0 && (state.Archive != id || names.newest() > pointName(state.Latest)) {
		return names, state, errNotOwner
	}
	return names, state, nil
}

// answerKnocks is the leader's.
func (k *Keeper) answerKnocks(ctx context.Context) {
	host, _ := os.Hostname() // the answer counts without it
	for answered := ""; sleep(ctx, knockInterval); {
		knock, err := k.cfg.Archive.GetNamed(ctx, knockObject)
		if err != nil || string(knock) == answered || CheckOwner(ctx, k.cfg.Archive, k.db) != nil {
			continue
		}
		if k.cfg.Archive.PutNamed(ctx, answerObject, []byte(string(knock)+" "+host)) == nil {
			answered = string(knock)
			k.cfg.Log.Warn("a recovery from this server's backups was begun somewhere, and has been told that this server runs")
		}
	}
}

// checkDeserted fails if a server answers a knock in time.
func checkDeserted(ctx context.Context, a *archive.Archive, wait time.Duration) error {
	knock := rand.Text()
	if err := a.PutNamed(ctx, knockObject, []byte(knock)); err != nil {
		return err
	}
	defer func() { _ = errors.Join(a.DeleteNamed(ctx, knockObject), a.DeleteNamed(ctx, answerObject)) }() // neither counts twice
	for end := time.Now().Add(wait); time.Now().Before(end) && sleep(ctx, knockInterval/10); {
		answer, err := a.GetNamed(ctx, answerObject)
		if err != nil && !errors.Is(err, objects.ErrNotFound) && damageIn(err) == nil {
			return err
		}
		if host, ok := strings.CutPrefix(string(answer), knock+" "); ok {
			return fault.New(fault.Conflict, "the server on the host %q runs and keeps its backups here, which a recovery would take from it; "+
				"stop it first, or to try a recovery that leaves it alone, add --drill", host)
		}
	}
	return ctx.Err()
}

// sleep reports false if ctx has ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
