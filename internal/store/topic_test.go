package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/roostvm/roost/internal/fault"
)

// orgCount is a node's copy of how many organizations there are.
type orgCount struct {
	*Topic
	n, loads atomic.Int64
}

func countOrgs(t *testing.T, s *Store) *orgCount {
	t.Helper()
	c := &orgCount{}
	var err error
	c.Topic, err = s.Follow(t.Context(), "organizations", func(ctx context.Context, q *Queries) (func(), error) {
		rows, err := q.ListOrganizations(ctx)
		return func() { c.n.Store(int64(len(rows))); c.loads.Add(1) }, err
	})
	must(t, err)
	return c
}

// addLocked names an organization after the count, so a stale count makes a duplicate.
func (c *orgCount) addLocked(ctx context.Context) error {
	err := c.Write(ctx, statement(ctx, fmt.Sprintf("INSERT INTO organizations (name) VALUES ('org%d')", c.n.Load())))
	if err == nil {
		c.n.Add(1)
	}
	return err
}

func (c *orgCount) add(ctx context.Context) error {
	if err := c.Lock(ctx); err != nil {
		return err
	}
	defer c.Unlock()
	return c.addLocked(ctx)
}

func TestTopics(t *testing.T) {
	t.Parallel()
	server, address := newPostgres(t)
	ctx, a, b := t.Context(), countOrgs(t, openPostgres(t, address, "a")), countOrgs(t, openPostgres(t, address, "b"))

	t.Run("changes that race each see the last", func(t *testing.T) {
		var racing sync.WaitGroup
		for _, c := range []*orgCount{a, b, a, b} {
			racing.Go(func() {
				for range 10 {
					if err := errors.Join(c.add(ctx), c.store.CatchUp(ctx)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		racing.Wait()
		if must(t, a.store.CatchUp(ctx), b.store.CatchUp(ctx)); a.n.Load() != 41 || b.n.Load() != 41 {
			t.Errorf("the nodes count %d and %d", a.n.Load(), b.n.Load())
		}
	})

	t.Run("only what is behind is loaded", func(t *testing.T) {
		a.loads.Store(0)
		b.loads.Store(0)
		must(t, a.add(ctx), a.store.CatchUp(ctx), b.store.CatchUp(ctx), b.store.CatchUp(ctx))
		if a.loads.Load() != 0 || b.loads.Load() != 1 {
			t.Errorf("the writer loaded %d times, and the other %d", a.loads.Load(), b.loads.Load())
		}
		a.store.Outdate()
		if must(t, a.store.CatchUp(ctx)); a.loads.Load() != 1 {
			t.Error("an outdated topic was not loaded")
		}
	})

	t.Run("a lock that is lost lets no stale change through", func(t *testing.T) {
		must(t, a.Lock(ctx), server.Exec("postgres", "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'"), b.add(ctx))
		err := a.addLocked(ctx)
		if a.Unlock(); !errors.Is(err, errOvertaken) {
			t.Errorf("the write gave %v", err)
		}
		must(t, a.add(ctx))
	})

	t.Run("a node follows a database that has gone back", func(t *testing.T) {
		must(t, b.store.CatchUp(ctx))
		had := b.n.Load()
		must(t, a.store.Write(ctx, statement(ctx, fmt.Sprintf("UPDATE topic_versions SET version = version - 1; DELETE FROM organizations WHERE name = 'org%d'", had-1))))
		if must(t, b.store.CatchUp(ctx)); b.n.Load() != had-1 {
			t.Errorf("the node counts %d, want %d", b.n.Load(), had-1)
		}
		must(t, b.add(ctx))
	})

	t.Run("a restart costs no request", func(t *testing.T) {
		server.Crash()
		_, one := a.store.Read.GetToken(ctx, "x")
		_, many := a.store.Read.ListTokens(ctx)
		for _, err := range []error{one, many, a.store.CatchUp(ctx), a.add(ctx), a.store.View(ctx, statement(ctx, "SELECT 1"))} {
			if fault.KindOf(err) != fault.Unavailable {
				t.Errorf("without a database: %v", err)
			}
		}
		must(t, server.Resume())
		for range 2 { // the second time, every idle connection is too fresh to be checked
			must(t, b.store.CatchUp(ctx), b.add(ctx))
			must(t, server.Exec("postgres", "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'roost%'"))
			must(t, server.Exec("postgres", `DO $$ BEGIN WHILE EXISTS (SELECT FROM pg_stat_activity WHERE datname LIKE 'roost%') LOOP
				PERFORM pg_stat_clear_snapshot(), pg_sleep(0.002); END LOOP; END $$`))
		}
		must(t, b.add(ctx))
	})
}
