package store

import (
	"context"
	"sync"
	"time"
)

// Lock keeps every other Lock of that name waiting, on any node, until unlock. A node that
// is stopped or cut off loses it without being told. It does nothing on SQLite, so callers
// first take a mutex of their own, which also spares the database's connections.
func (s *Store) Lock(ctx context.Context, name string) (unlock func(), _ error) {
	e, ok := s.engine.(*postgresEngine)
	if !ok {
		return func() {}, nil
	}
	tx, err := e.lockers.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return nil, err
	}
	if err := New(tx).Lock(ctx, name); err != nil {
		_ = tx.Rollback()
		return nil, err
	}
	done := make(chan struct{})
	var holding sync.WaitGroup
	holding.Go(func() {
		defer func() { _ = tx.Rollback() }() // a lost connection frees the lock too
		for ticks := time.Tick(silence / 3); ; {
			select {
			case <-done:
				return
			case <-ticks:
				_, _ = tx.Exec("SELECT 1") // or the database would end the transaction
			}
		}
	})
	return func() {
		close(done)
		holding.Wait()
	}, nil
}

// Lock is Store.Lock until the end of the transaction. It is only for a Store that is Shared.
func (q *Queries) Lock(ctx context.Context, name string) error {
	_, err := q.db.ExecContext(ctx, "SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", "roost/"+name)
	return err
}

// WriteAlone is Write for an f that decides by what it reads. No other transaction that takes
// the lock of that name runs meanwhile, on any node.
func (s *Store) WriteAlone(ctx context.Context, name string, f func(*Queries) error) error {
	return s.Write(ctx, func(q *Queries) error {
		if s.Shared() {
			if err := q.Lock(ctx, name); err != nil {
				return err
			}
		}
		return f(q)
	})
}
