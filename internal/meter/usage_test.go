package meter

import (
	"database/sql"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const mib = 1 << 20

func TestSleepCostsNoCompute(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	tab := b.start("web")
	b.pass(10 * time.Second)
	tab.Switch(Reading{CPU: 2 * time.Second, MemoryBytes: 100 * mib, SentBytes: 5, ReceivedBytes: 7}, false)
	b.pass(time.Hour)
	tab.Record(Reading{CPU: 3 * time.Second, MemoryBytes: 100 * mib, WrittenBytes: 4096}) // a late writeback counts
	b.pass(time.Hour)
	tab.Switch(Reading{CPU: 4 * time.Second}, true)
	b.pass(10 * time.Second)
	tab.Record(Reading{CPU: 5 * time.Second, MemoryBytes: 300 * mib, WrittenBytes: 4096, SentBytes: 6})
	b.wantTotal(Amounts{RunningMillis: 20_000, CPUMicros: 3e6, MemoryMiBSeconds: 1000 + 2000, WrittenBytes: 4096, SentBytes: 6, ReceivedBytes: 7})
}

func TestTheNextServerGoesOnFromTheStoredReading(t *testing.T) {
	for name, c := range map[string]struct {
		storedRunning, running bool
		// changed is how long after the stored reading the state last did, if it did.
		changed              time.Duration
		wantSeconds, wantCPU int64
	}{
		"it ran on":                      {true, true, 0, 70, 9},
		"it was paused just before":      {true, false, 5 * time.Second, 15, 9},
		"it was resumed just before":     {false, true, 5 * time.Second, 65, 9},
		"it ran for a moment in between": {false, false, 5 * time.Second, 10, 9},
		"it slept on":                    {false, false, 0, 10, 2},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "2026-03-10 12:00")
			changed, tab := b.now, b.start("web")
			b.pass(10 * time.Second)
			tab.Switch(Reading{CPU: 2 * time.Second, WrittenBytes: 100}, c.storedRunning)
			b.flush()
			if c.changed > 0 {
				changed = b.now.Add(c.changed)
			}
			b.pass(time.Second)
			tab.Record(Reading{CPU: 3 * time.Second, WrittenBytes: 200}) // which the crash takes
			b.pass(59 * time.Second)
			for range 2 {
				b.crash()
				b.OpenTab(b.machine("web"), "web.run", c.running, changed).Record(Reading{CPU: 9 * time.Second, WrittenBytes: 900})
				b.wantTotal(Amounts{RunningMillis: c.wantSeconds * 1e3, CPUMicros: c.wantCPU * 1e6, WrittenBytes: 900})
			}
		})
	}
}

func TestCrashesNeitherLoseNorDoubleARunningMachinesUsage(t *testing.T) {
	b := newBench(t, "2026-01-31 22:00")
	began, tab := b.now, b.start("web")
	var host Reading
	rapid.Check(t, func(t *rapid.T) {
		for _, step := range rapid.SliceOfN(rapid.IntRange(0, 3), 1, 4).Draw(t, "steps") {
			b.pass(time.Duration(rapid.Int64Range(0, hour).Draw(t, "milliseconds")) * time.Millisecond)
			host.CPU += time.Duration(rapid.Int64Range(0, 1e10).Draw(t, "cpu"))
			host.WrittenBytes += rapid.Int64Range(0, 1e10).Draw(t, "written")
			switch step {
			case 0:
				b.crash()
				tab = b.OpenTab(b.machine("web"), "web.run", true, began)
			case 1:
				b.flush()
			case 2:
				tab.Record(Reading{}) // the host could not be read
			default:
				tab.Record(host)
			}
		}
	})
	tab.Record(host)
	b.wantTotal(Amounts{RunningMillis: b.now.Sub(began).Milliseconds(), CPUMicros: host.CPU.Microseconds(), WrittenBytes: host.WrittenBytes})
}

func TestUsageOutlastsAWriteThatFails(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	raw, err := sql.Open("sqlite", b.path)
	must(t, err)
	defer raw.Close()
	exec := func(statement string) {
		_, err := raw.ExecContext(t.Context(), statement)
		must(t, err)
	}
	const machines = 2*batchSize + 1
	for i := range machines {
		tab := b.start(fmt.Sprint("m", i))
		tab.Record(Reading{CPU: time.Second})
		tab.Close()
	}
	exec(`CREATE TRIGGER full BEFORE INSERT ON usage_subjects WHEN NEW.id = 'm7' BEGIN SELECT RAISE(FAIL, 'disk full'); END`)
	if b.Flush(t.Context()) == nil {
		t.Fatal("the write did not fail")
	}
	exec(`DROP TRIGGER full`)
	b.wantTotal(Amounts{CPUMicros: machines * 1e6})
}

func TestNothingIsKeptOfRunsThatHaveEnded(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	b.start("lost")
	b.flush()
	b.crash()
	b.Adopted()
	tab := b.start("web")
	b.flush()
	tab.Close()
	b.Retire(b.machine("web"))
	for range 2 {
		b.pass(time.Second)
		b.survey()
		b.flush()
	}
	b.survey()
	readings, err := b.db.Read.UsageReadingsOnNode(t.Context(), store.LocalNode)
	if err != nil || len(readings) > 0 || len(b.orgs[acme].subjects) > 0 {
		t.Errorf("left are the readings %v (%v) and the subjects %v", readings, err, b.orgs[acme].subjects)
	}
}

func TestStorageIsChargedThroughSleepAndDowntime(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	web, volume := b.machine("web"), Subject{Org: acme, ID: "v1", Kind: Volume, Name: "data"}
	b.survey(Holding{web, 10 * mib}, Holding{volume, mib})
	b.flush()
	b.pass(100 * time.Second)
	b.crash()
	b.survey(Holding{web, 20 * mib}) // the volume was deleted
	b.pass(100 * time.Second)
	must(t, b.Survey(acme, func() ([]Holding, error) {
		b.Retire(web)
		return []Holding{{web, 20 * mib}}, nil
	}))
	b.pass(time.Hour)
	b.wantTotal(Amounts{StoredMiBSeconds: 1000 + 100 + 2000})
	for _, line := range b.report(Query{}).Lines {
		if line.Deleted.IsZero() || line.StoredBytes != 0 {
			t.Errorf("%s is gone, and has %+v", line.Name, line)
		}
	}
}

func TestReportsDivideGroupAndFilter(t *testing.T) {
	b := newBench(t, "2026-02-28 22:30")
	first, other := b.start("web"), b.start("db")
	b.pass(time.Hour)
	first.Record(Reading{})
	first.Close()
	b.Retire(b.machine("web"))
	second := b.OpenTab(Subject{Org: acme, ID: "later", Kind: Machine, Name: "web", Created: b.now}, "later.run", true, b.now)
	b.pass(time.Hour)
	second.Record(Reading{})
	other.Record(Reading{})

	february := at("2026-02-01 00:00")
	for _, c := range []struct {
		q    Query
		want []string
	}{
		{Query{}, []string{"db 30", "later 30"}},
		{Query{Since: february}, []string{"db 120", "web 60", "later 60"}},
		{Query{Until: at("2026-03-01 00:00")}, []string{"db 90", "web 60", "later 30"}},
		{Query{Since: at("2026-02-28 23:10"), Until: at("2026-02-28 23:20"), ByOrg: true}, []string{" 120"}},
		{Query{Since: february, ByOrg: true, Every: Monthly}, []string{"02-01 00  180", "03-01 00  60"}},
		{Query{Since: february, ByOrg: true, Every: Daily}, []string{"02-28 00  180", "03-01 00  60"}},
		{
			Query{Since: at("2026-02-28 00:00"), ByOrg: true, Every: Hourly, Includes: func(s Subject) bool { return s.Name == "db" }},
			[]string{"02-28 22  30", "02-28 23  60", "03-01 00  30"},
		},
	} {
		var got []string
		for _, l := range b.report(c.q).Lines {
			text := fmt.Sprint(l.ID, " ", l.RunningMillis/60_000)
			if !l.Start.IsZero() {
				text = l.Start.Format("01-02 15 ") + text
			}
			got = append(got, text)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v: got %q, want %q", c.q, got, c.want)
		}
	}
	for _, q := range []Query{{Since: b.now, Until: february}, {Every: "week"}, {Since: february, Every: Hourly}} {
		if _, err := b.Report(t.Context(), q); fault.KindOf(err) != fault.Invalid {
			t.Errorf("%+v: got %v, want a refusal", q, err)
		}
	}
}

func TestOldHoursBecomeDaysAndThenGo(t *testing.T) {
	b := newBench(t, "2026-03-10 00:00")
	tab := b.start("web")
	b.pass(72 * time.Hour)
	tab.Record(Reading{WrittenBytes: 1e9 + 1})
	tab.Close()
	b.Retire(b.machine("web"))
	b.flush()
	for _, c := range []struct{ days, buckets, subjects int64 }{{0, 72, 1}, {keptHourlyDays - 1, 26, 1}, {1, 3, 1}, {keptDays, 0, 0}} {
		b.pass(time.Duration(c.days) * 24 * time.Hour)
		must(t, b.Tidy(t.Context()))
		buckets, err := b.db.Read.SumUsage(t.Context(), store.SumUsageParams{Org: acme, Until: b.now.UnixMilli(), Step: hour, MaxRows: 100})
		must(t, err)
		subjects, err := b.db.Read.ListUsageSubjects(t.Context(), store.ListUsageSubjectsParams{Org: acme})
		if err != nil || int64(len(buckets)) != c.buckets || int64(len(subjects)) != c.subjects {
			t.Fatalf("on %s there are %d buckets and %d subjects (%v), want %+v", b.now, len(buckets), len(subjects), err, c)
		}
		if c.buckets > 0 {
			b.wantTotal(Amounts{RunningMillis: 72 * hour, WrittenBytes: 1e9 + 1})
		}
	}
}

func TestADeletedOrganizationDoesNotBlockTheOthers(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	b.OpenTab(Subject{Org: "gone", ID: "x", Kind: Machine}, "x.run", true, b.now).Record(Reading{CPU: time.Hour})
	b.start("web").Record(Reading{CPU: time.Second})
	b.wantTotal(Amounts{CPUMicros: 1e6})
	if totals := b.Totals(); len(totals) != 1 || totals[0].Org != acme || totals[0].CPUMicros != 1e6 {
		t.Errorf("the totals are %+v", totals)
	}
}

func TestARunThatHasLongBeenPausedNeedsNoReadings(t *testing.T) {
	b := newBench(t, "2026-03-10 09:00")
	b.limit(func(l *Limits) { l.DiskBytes = 1 << 30 })
	changes := 0
	b.OnChange(func() { changes++ })
	tab := b.start("web")
	want := func(astir bool, interval time.Duration, when string) {
		t.Helper()
		if b.survey(); tab.Astir() != astir || b.SurveyInterval(acme) != interval {
			t.Errorf("%s it is astir: %t, with a survey every %s", when, tab.Astir(), b.SurveyInterval(acme))
		}
	}
	tab.Switch(Reading{WrittenBytes: 10}, false)
	b.pass(Aftermath)
	want(true, 3*time.Second, "before a reading has followed the aftermath")
	tab.Record(Reading{WrittenBytes: 20})
	want(false, time.Minute, "after that reading")
	b.pass(time.Hour)
	changes = 0
	if tab.Switch(Reading{}, true); changes == 0 {
		t.Error("nobody was told of the resume")
	}
	want(true, 3*time.Second, "once resumed")
	tab.Record(Reading{WrittenBytes: 50})
	b.wantTotal(Amounts{WrittenBytes: 50})
}
