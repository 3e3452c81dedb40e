package meter

import (
	"errors"
	"path/filepath"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const acme = store.DefaultOrg

// bench is a meter on a real database, with a clock that the test moves.
type bench struct {
	*Meter
	t    *testing.T
	db   *store.Store
	path string
	now  time.Time
}

func newBench(t *testing.T, start string) *bench {
	t.Helper()
	t.Parallel()
	path := filepath.Join(t.TempDir(), "roost.db")
	db, err := store.Open(t.Context(), path)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	b := &bench{t: t, db: db, path: path, now: at(start)}
	b.crash()
	return b
}

// crash replaces the meter without a flush.
func (b *bench) crash() {
	b.t.Helper()
	var err error
	b.Meter, err = Open(b.t.Context(), Config{Store: b.db, Now: func() time.Time { return b.now }})
	must(b.t, err)
}

func (b *bench) pass(d time.Duration) { b.now = b.now.Add(d) }

func (b *bench) flush() { b.t.Helper(); must(b.t, b.Flush(b.t.Context())) }

func (b *bench) limit(change func(*Limits)) {
	b.t.Helper()
	must(b.t, b.SetLimits(b.t.Context(), acme, change))
}

func (b *bench) machine(id string) Subject {
	return Subject{Org: acme, ID: id, Kind: Machine, Name: id, Created: b.now}
}

func (b *bench) start(id string) *Tab { return b.OpenTab(b.machine(id), id+".run", true, b.now) }

func (b *bench) survey(held ...Holding) {
	b.t.Helper()
	must(b.t, b.Survey(acme, func() ([]Holding, error) { return held, nil }))
}

func (b *bench) report(q Query) Report {
	b.t.Helper()
	q.Orgs = []string{acme}
	r, err := b.Report(b.t.Context(), q)
	must(b.t, err)
	return r
}

func (b *bench) wantTotal(want Amounts) {
	b.t.Helper()
	if got := b.report(Query{Since: at("2020-01-01 00:00")}).Total; got != want {
		b.t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func at(text string) time.Time {
	t, err := time.Parse("2006-01-02 15:04", text)
	if err != nil {
		panic(err)
	}
	return t
}

func wantCount(t *testing.T, err error, want fault.Count) {
	t.Helper()
	if e, ok := errors.AsType[*fault.Error](err); !ok || e.Kind != fault.OverLimit {
		t.Errorf("got %v, want %+v", err, want)
	} else if *e.Count != want {
		t.Errorf("got %+v, want %+v", *e.Count, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
