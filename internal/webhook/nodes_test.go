package webhook

import (
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"testing"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/secret"
	"github.com/roostvm/roost/internal/store"
)

func TestTheLeaderDeliversTheEventsOfAllNodes(t *testing.T) {
	t.Parallel()
	first, second := storetest.Pair(t)
	key, log := secret.At(filepath.Join(t.TempDir(), "key")), slog.New(slog.DiscardHandler)
	startOn := func(db *store.Store) *fixture {
		f := &fixture{T: t, resign: func() {}}
		f.Service = must(Open(t.Context(), Config{
			Store: db, Journal: journal.Open(db, log), Secrets: key, Log: log, Attempted: func(string, Result) {}, Dialer: &net.Dialer{},
		}))
		var following sync.WaitGroup
		following.Go(func() { db.Poll(t.Context(), store.Moment, log, "catch up", db.CatchUp) })
		following.Go(func() { f.cfg.Journal.Follow(t.Context()) })
		t.Cleanup(func() {
			following.Wait()
			f.Close()
			f.cfg.Journal.Close()
		})
		return f
	}
	a, b := startOn(first), startOn(second)
	check := func(err error) {
		if err != nil {
			t.Error(err)
		}
	}
	check(first.Write(t.Context(), func(q *store.Queries) error {
		return q.InsertOrganization(t.Context(), store.InsertOrganizationParams{Name: org})
	}))
	a.lead()
	e := b.endpoint("hook", 200)
	var want []string
	deliver := func(from ...*fixture) {
		t.Helper()
		var writing sync.WaitGroup
		for _, f := range from {
			for range 10 {
				want = append(want, fmt.Sprint(len(want)+1, " machine.created"))
				writing.Go(func() {
					f.cfg.Journal.Emit(journal.Event{Org: org, Type: "machine.created", Message: "\x00\xff"})
					check(f.cfg.Journal.Flush(t.Context()))
				})
			}
		}
		writing.Wait()
		b.await("hook", caughtUp)
	}
	deliver(a, b)
	deliver(b) // to a leader that waits
	a.resign()
	b.lead()
	deliver(a)
	e.want(t, want...)
}
