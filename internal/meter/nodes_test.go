package meter

import (
	"errors"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

func TestNodesAddUp(t *testing.T) {
	t.Parallel()
	first, second := storetest.Pair(t)
	ctx, start := t.Context(), at("2027-01-10 12:00")
	a, b := &bench{t: t, db: first, now: start}, &bench{t: t, db: second, now: start}
	a.crash()
	b.crash()
	pass := func(d time.Duration) { a.pass(d); b.pass(d) }
	a.limit(func(l *Limits) { l.Runtime = 3 * time.Minute })
	b.limit(func(l *Limits) { l.DiskBytes = 3 << 20 }) // which has not heard of the first

	web, db := a.machine("web"), b.machine("db")
	here, there := a.start("web"), b.start("db")
	a.survey(Holding{web, 1 << 20})
	b.survey(Holding{db, 2 << 20})
	pass(90 * time.Second)
	here.Switch(Reading{}, false)
	there.Switch(Reading{}, false)
	a.flush()
	must(t, b.Refresh(ctx, acme)) // with its own runtime unwritten
	if s := b.Standing(acme); s.Runtime != 3*time.Minute || !s.AllowanceSpent || s.StoredBytes != 3<<20 || !s.DiskFull {
		t.Errorf("the standing is %+v", s)
	}
	b.survey(Holding{db, 2 << 20})
	_, err := b.ClaimDisk(acme, "test", 0)
	wantCount(t, err, fault.Count{Code: fault.CodeDisk, Limit: 3 << 20, Current: 3 << 20})
	if own := b.Totals()[0].StoredBytes; own != 2<<20 {
		t.Errorf("the node's own figure is %d", own)
	}

	// web moves, and its old node is the last to write.
	here.Close()
	must(t, first.Write(ctx, func(q *store.Queries) error { return Disown(ctx, q, "a", "web") }))
	b.Receive(web)
	b.survey(Holding{db, 2 << 20}, Holding{web, 1 << 20})
	moved := b.OpenTab(web, "web.run2", true, b.now)
	pass(time.Minute)
	moved.Record(Reading{})
	b.flush()
	a.Retire(web)
	r := a.report(Query{})
	if len(r.Lines) != 2 || r.StoredBytes != 3<<20 {
		t.Fatalf("the report is %+v", r)
	}
	if l := r.Lines[1]; l.Name != "web" || !l.Deleted.IsZero() || l.RunningMillis != 150_000 || l.StoredBytes != 1<<20 {
		t.Errorf("the machine that moved has %+v", l)
	}

	a.crash()
	if s := a.Standing(acme); s.Runtime != 4*time.Minute || s.StoredBytes != 3<<20 {
		t.Errorf("after a restart the standing is %+v", s)
	}
	must(t, errors.Join(first.Write(ctx, func(q *store.Queries) error { return DisownAll(ctx, q, "b") }), a.Refresh(ctx, acme)))
	if stored := a.Standing(acme).StoredBytes; stored != 0 {
		t.Errorf("a node that is gone still stores %d", stored)
	}
}
