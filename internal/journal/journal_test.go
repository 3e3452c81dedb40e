package journal

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const org = store.DefaultOrg

var member = Actor{UserID: "u1", Email: "Dev@example.com", Token: "laptop", TokenID: "t1"}

type fixture struct {
	*testing.T
	*Journal
	db *store.Store
	// raw is a second way into the database.
	raw *sql.DB
	log bytes.Buffer
}

func open(t *testing.T) *fixture {
	t.Helper()
	path := filepath.Join(t.TempDir(), "roost.db")
	f := &fixture{T: t, db: must(store.Open(t.Context(), path)), raw: must(sql.Open("sqlite", path+"?_pragma=busy_timeout(10000)&_pragma=foreign_keys(1)"))}
	f.Journal = Open(f.db, slog.New(slog.NewTextHandler(&f.log, nil)))
	t.Cleanup(func() {
		f.Close()
		f.raw.Close()
		f.db.Close()
	})
	return f
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *fixture) reopen() {
	f.Helper()
	if err := f.Close(); err != nil {
		f.Fatal(err)
	}
	f.Journal = Open(f.db, slog.New(slog.DiscardHandler))
}

func (f *fixture) entries(org string, filter Filter) []Entry {
	f.Helper()
	entries, _, err := f.Entries(f.Context(), org, filter)
	if err != nil {
		f.Fatal(err)
	}
	return entries
}

func (f *fixture) refuseWrites() (allow func()) {
	must(f.raw.Exec(`CREATE TRIGGER full BEFORE INSERT ON journal_heads BEGIN SELECT RAISE(FAIL, 'disk is full'); END`))
	return func() { must(f.raw.Exec(`DROP TRIGGER full`)) }
}

func all(Event) bool { return true }

func TestFiltersAndPages(t *testing.T) {
	f := open(t)
	must(f.raw.Exec(`INSERT INTO organizations (name) VALUES ('acme')`))
	at := func(minute int) time.Time { return time.Date(2026, 1, 1, 0, minute, 0, 0, time.UTC) }
	f.Audit(Entry{Time: at(1), Actor: member, Operation: "file.read", Machine: "web"})
	f.Audit(Entry{Time: at(2), Actor: member, Operation: "file.read_tree", Machine: "db", Outcome: Refused})
	f.Audit(Entry{Org: "acme", Actor: member, Operation: "file.read", Machine: "web"})
	f.Audit(Entry{Time: at(3), Actor: Actor{Machine: "web", Token: "ci"}, Operation: "connector.use"})
	for want, filters := range map[string][]Filter{
		"321": {{}, {Operation: "*"}},
		"31":  {{Machine: "web"}},
		"21":  {{User: "dev@EXAMPLE.com"}, {User: "u1"}, {Token: "laptop"}, {Token: "t1"}, {Operation: "file"}, {Operation: "File.*"}, {Before: 3}},
		"1":   {{Operation: "file.read"}, {Until: at(2)}},
		"2":   {{Outcome: Refused}, {Since: at(2), Until: at(3)}, {Before: 3, Limit: 1}},
		"":    {{Operation: "fil"}, {Operation: "f%"}, {Machine: "w_b"}},
	} {
		for _, filter := range filters {
			got := ""
			for _, e := range f.entries(org, filter) {
				got += fmt.Sprint(e.ID)
			}
			if got != want {
				t.Errorf("%+v gave the entries %q, want %q", filter, got, want)
			}
		}
	}
	if other := f.entries("acme", Filter{}); len(other) != 1 || other[0].ID != 1 || other[0].Actor != member {
		t.Errorf("the other organization has %+v", other)
	}
	if _, _, err := f.Entries(t.Context(), org, Filter{Since: at(3), Until: at(2)}); fault.KindOf(err) != fault.Invalid {
		t.Errorf("a period that ends before it begins gave %v", err)
	}
	for limit, want := range map[int]bool{2: true, 3: false} {
		if _, more, _ := f.Entries(t.Context(), org, Filter{Limit: limit}); more != want {
			t.Errorf("with the limit %d, more is %v", limit, more)
		}
	}
}

func TestASearchCrossesItsStretches(t *testing.T) {
	f := open(t)
	for _, skipped := range []int{0, 0, maxScan - 2, 0, 2 * maxScan} {
		must(f.raw.Exec(`UPDATE journal_heads SET audit = audit + $1`, skipped))
		f.Audit(Entry{Actor: member})
		f.entries(org, Filter{})
	}
	for limit, want := range map[int]int{2: 2, 4: 4, 9: 5} {
		if got, more, err := f.Entries(t.Context(), org, Filter{Limit: limit}); err != nil || len(got) != want || more != (want < 5) {
			t.Errorf("the limit %d gave %+v, %v, %v", limit, got, more, err)
		}
	}
}

func TestTextIsBoundedAndFitsAnyDatabase(t *testing.T) {
	f := open(t)
	f.Audit(Entry{Actor: member, Machine: "a\x00\xff", Target: "/" + strings.Repeat("é/../", 1<<16) + "etc/shadow"})
	e := f.entries(org, Filter{})[0]
	if e.Machine != "a\ufffd\ufffd" || len(e.Target) > maxText+len("…") || !utf8.ValidString(e.Target) || !strings.HasSuffix(e.Target, "etc/shadow") {
		t.Errorf("got the machine %q and a target of %d bytes", e.Machine, len(e.Target))
	}
}

func TestFloodsAreCountedAndHideNothingElse(t *testing.T) {
	f := open(t)
	const sent = 3 * foldBurst
	for i := range sent {
		f.Audit(Entry{Actor: Actor{Machine: "web"}, Operation: "task.set", Target: fmt.Sprint(i)})
		f.Audit(Entry{Actor: Actor{Email: fmt.Sprint(i, "@example.com")}, Operation: "user.sign_in", Outcome: Refused})
		f.Audit(Entry{Actor: member, Operation: "machine.destroy", Outcome: Refused})
		f.Audit(Entry{Actor: member, Operation: "file.read"})
	}
	f.Audit(Entry{Actor: Actor{Machine: "web"}, Operation: "checkpoint.restore"})
	f.reopen()
	for operation, want := range map[string][2]int{
		"task.set": {foldBurst + 1, sent}, "user.sign_in": {foldBurst + 1, sent}, "machine.destroy": {foldBurst + 1, sent},
		"file.read": {sent, sent}, "checkpoint.restore": {1, 1},
	} {
		var got [2]int
		for _, e := range f.entries(org, Filter{Operation: operation}) {
			got = [2]int{got[0] + 1, got[1] + e.Count}
		}
		if got != want {
			t.Errorf("%s has %d entries for %d requests, want %v", operation, got[0], got[1], want)
		}
	}
}

func TestOneUseOfAConnectorHidesNoOther(t *testing.T) {
	all, now := folds{}, time.Now()
	folded := func(connector, method string) bool {
		return all.absorb(Entry{Actor: Actor{Machine: "web"}, Via: ViaConnector, Target: connector, Detail: Detail{"method": method}}, now)
	}
	for range foldBurst {
		folded("model", "POST")
		folded("code", "GET")
	}
	if folded("code", "POST") || folded("code", "DELETE") {
		t.Error("a push or a deletion was folded")
	}
	if !folded("code", "HEAD") || !folded("model", "INVENTED") {
		t.Error("another method got an allowance of its own")
	}
}

func TestQuietSendersAreForgotten(t *testing.T) {
	all, now := folds{}, time.Now()
	all.absorb(Entry{Actor: Actor{Machine: "web"}}, now)
	if all.release(now); len(all) != 1 {
		t.Error("a sender got its allowance back at once")
	}
	if all.release(now.Add(2 * foldPeriod)); len(all) != 0 {
		t.Error("a quiet sender is kept")
	}
}

func TestRecordsWaitForTheDatabaseAndALossIsRecorded(t *testing.T) {
	f := open(t)
	allow := f.refuseWrites()
	f.Emit(Event{Type: "machine.created"})
	for range maxQueued + 7 {
		f.Audit(Entry{Actor: member, Operation: "file.read"})
	}
	if f.Flush(t.Context()) == nil {
		t.Fatal("the database took a write")
	}
	allow()
	f.reopen()
	last := f.entries(org, Filter{Limit: 1})[0]
	if last.ID != maxQueued+1 || last.Operation != "journal.dropped" || last.Count != 7 || must(f.Head(t.Context(), org)) != 1 {
		t.Errorf("the last entry is %+v", last)
	}
}

func TestWhatCannotBeStoredAtTheCloseIsLogged(t *testing.T) {
	f := open(t)
	f.refuseWrites()
	f.Audit(Entry{Actor: member, Operation: "machine.destroy", Machine: "web"})
	if err := f.Close(); err == nil || !strings.Contains(f.log.String(), "operation=machine.destroy machine=web") {
		t.Errorf("got %v, and the log %s", err, &f.log)
	}
}

func TestCloseWaitsForAHeldEntry(t *testing.T) {
	f := open(t)
	j, release := f.Journal, f.Hold()
	time.AfterFunc(20*time.Millisecond, func() {
		j.Audit(Entry{Actor: member})
		release()
	})
	if f.reopen(); len(f.entries(org, Filter{})) != 1 {
		t.Error("the entry is lost")
	}
}

func TestEntryOfADeletedOrganizationGoesToTheOperator(t *testing.T) {
	f := open(t)
	f.Audit(Entry{Org: "gone", Actor: member, Operation: "org.delete"})
	f.Emit(Event{Org: "gone", Type: "machine.destroyed"})
	if got := f.entries(org, Filter{}); len(got) != 1 || got[0].Detail["org"] != "gone" || must(f.Head(t.Context(), org)) != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestCursorHasNoGapAndNoRepeat(t *testing.T) {
	f := open(t)
	const senders, each = 4, 300
	var emitting sync.WaitGroup
	for sender := range senders {
		emitting.Go(func() {
			for i := range each {
				f.Emit(Event{Machine: fmt.Sprint(sender), Message: fmt.Sprint(i)})
				time.Sleep(100 * time.Microsecond)
			}
		})
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	seen := map[string]int{}
	for last := int64(0); last < senders*each && ctx.Err() == nil; {
		changed := f.Changed(org)
		events, more, err := must(f.After(ctx, org, last, all)).Next(ctx, 97)
		for _, e := range events {
			if last++; e.ID != last || e.Message != fmt.Sprint(seen[e.Machine]) {
				t.Fatalf("event %d is %+v", last, e)
			}
			seen[e.Machine]++
		}
		if err == nil && !more && last < senders*each {
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}
	if emitting.Wait(); ctx.Err() != nil {
		t.Fatalf("saw only %v", seen)
	}
	tail, _, _ := must(f.Tail(ctx, org, 2, func(e Event) bool { return e.Message == "0" })).Next(ctx, senders*each)
	if len(tail) != 2 {
		t.Errorf("the tail is %+v", tail)
	}
	if _, err := f.After(ctx, org, senders*each+1, all); fault.KindOf(err) != fault.Invalid {
		t.Errorf("a cursor from the future gave %v", err)
	}
}

func TestExpiry(t *testing.T) {
	f, now := open(t), time.Now()
	for age := 600; age > 0; age-- {
		f.Audit(Entry{Actor: member, Time: now.Add(-time.Duration(age) * time.Hour)})
		f.Emit(Event{Time: now.Add(-time.Duration(age) * time.Hour)})
	}
	f.reopen()
	for _, step := range []struct {
		keep            Retention
		entries, events int
	}{{Retention{}, 600, 600}, {Retention{Audit: 10 * time.Hour, Events: 3 * time.Hour}, 10, 3}, {Retention{Events: time.Minute}, 10, 0}} {
		err := f.expire(t.Context(), step.keep, now)
		events, _, nextErr := must(f.After(t.Context(), org, 0, all)).Next(t.Context(), MaxPage)
		if entries := f.entries(org, Filter{}); err != nil || nextErr != nil || len(entries) != step.entries || len(events) != step.events {
			t.Errorf("%+v left %d entries and %d events: %v, %v", step.keep, len(entries), len(events), err, nextErr)
		}
	}
	if _, _, err := must(f.After(t.Context(), org, 5, all)).Next(t.Context(), 1); fault.KindOf(err) != fault.Gone || !strings.Contains(err.Error(), "6 to 600") {
		t.Errorf("a cursor before the oldest event gave %v", err)
	}
	if f.Emit(Event{}); must(f.Head(t.Context(), org)) != 601 {
		t.Error("an id came back")
	}
}

func TestTypes(t *testing.T) {
	types := must(ParseTypes(" Checkpoint.*, machine.crashed", "checkpoint"))
	if !slices.Equal(types, Types{"checkpoint", "machine.crashed"}) {
		t.Errorf("got %q", types)
	}
	for kind, want := range map[string]bool{
		"checkpoint.created": true, "machine.crashed": true, "journal.dropped": true, "machine.created": false, "machine.crashed_again": false,
	} {
		if types.Match(kind) != want {
			t.Errorf("%s is not %v", kind, want)
		}
	}
	for _, text := range []string{"crashed", "machines", "machine.crahsed", "machine.a.b", "machine.\x1b"} {
		if _, err := ParseTypes(text); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestTypesAreInTheManual(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/audit.md")))
	for subject, verbs := range kinds {
		for _, verb := range verbs {
			if !strings.Contains(manual, "`"+subject+"."+verb+"`") {
				t.Errorf("%s.%s is missing from docs/audit.md", subject, verb)
			}
		}
	}
}

func TestASlowDiskHoldsUpReadersAndNoOtherWriter(t *testing.T) {
	f := open(t)
	syncing, proceed, synced := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	f.sync = func() error {
		close(syncing)
		<-proceed
		synced <- f.db.Sync()
		return nil
	}
	f.Emit(Event{Type: "machine.paused"})
	<-syncing
	read := make(chan Page, 1)
	go func() { read <- must(f.EventsAfter(t.Context(), org, 0, 1)) }()
	if err := f.db.WriteQuickly(t.Context(), func(q *store.Queries) error { return q.DeleteUsageReading(t.Context(), "none") }); err != nil {
		t.Error(err)
	}
	time.Sleep(20 * time.Millisecond)
	if len(read) > 0 {
		t.Error("an event was read before it was on the disk")
	}
	close(proceed)
	if page, err := <-read, <-synced; err != nil || len(page.Events) != 1 {
		t.Errorf("got %+v, %v", page, err)
	}
}
