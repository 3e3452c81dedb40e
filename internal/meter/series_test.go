package meter

import (
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

func (b *bench) series(of Subject, name string) Series {
	b.t.Helper()
	r, err := ParseRange(name)
	must(b.t, err)
	s, err := b.Series(b.t.Context(), of, r)
	must(b.t, err)
	return s
}

func (b *bench) wantSamples(of Subject, name string, want ...Sample) {
	b.t.Helper()
	if got := b.series(of, name).Samples; !slices.Equal(got, want) {
		b.t.Errorf("%s:\ngot  %+v\nwant %+v", name, got, want)
	}
}

func TestRecentSamplesTellSleepFromAGap(t *testing.T) {
	const s, mib = time.Second, 1 << 20
	b := newBench(t, "2026-03-10 12:00")
	began, web := b.now, b.machine("web")
	tab := b.start("web")
	b.survey(Holding{web, 5 * mib})
	b.pass(15 * s)
	tab.Record(Reading{CPU: 30 * s, MemoryBytes: 100 * mib})
	if now := b.series(web, "").Now; now != (Sample{CPUs: 2, MemoryBytes: 100 * mib, StoredBytes: 5 * mib}) {
		t.Errorf("running, it uses %+v", now)
	}
	tab.Switch(Reading{}, false)
	b.pass(10 * s)
	b.survey(Holding{web, 9 * mib})
	b.pass(10 * s)
	tab.Record(Reading{})
	b.wantSamples(web, "15m",
		Sample{began, 10 * s, 10 * s, 2, 100 * mib, 5 * mib}, Sample{began.Add(10 * s), 10 * s, 5 * s, 1, 100 * mib, 5 * mib},
		Sample{began.Add(20 * s), 10 * s, 0, 0, 0, 9 * mib}, Sample{began.Add(30 * s), 5 * s, 0, 0, 0, 9 * mib})
	b.wantSamples(web, "1h", Sample{began, 30 * s, 15 * s, 1, 100 * mib, 9 * mib}, Sample{began.Add(30 * s), 5 * s, 0, 0, 0, 9 * mib})
	if now := b.series(web, "").Now; now != (Sample{StoredBytes: 9 * mib}) {
		t.Errorf("asleep, it uses %+v", now)
	}

	b.flush()
	b.pass(time.Minute)
	b.crash()
	b.pass(5 * s)
	b.wantSamples(web, "15m", Sample{began.Add(90 * s), 5 * s, 0, 0, 0, 9 * mib})
}

func TestLongRangesComeFromTheBuckets(t *testing.T) {
	const h, mib = time.Hour, 1 << 20
	b := newBench(t, "2026-03-10 22:30")
	web, other := b.machine("web"), b.machine("other")
	tab := b.start("web")
	b.survey(Holding{web, 8 * mib}, Holding{other, mib})
	b.pass(h)
	tab.Switch(Reading{CPU: h / 2, MemoryBytes: 64 * mib}, false)
	b.pass(h)
	b.wantSamples(web, "24h", Sample{at("2026-03-10 22:00"), h / 2, h / 2, 0.5, 64 * mib, 8 * mib},
		Sample{at("2026-03-10 23:00"), h, h / 2, 0.25, 64 * mib, 8 * mib}, Sample{at("2026-03-11 00:00"), h / 2, 0, 0, 0, 8 * mib})

	b.pass(20 * 24 * h)
	b.series(web, "30d")
	must(t, b.Tidy(t.Context())) // merges the old hours into days
	month := b.series(web, "30d")
	if want := (Sample{at("2026-03-10 00:00"), 3 * h / 2, h, 1.0 / 3, 64 * mib, 8 * mib}); len(month.Samples) != 22 || month.Samples[0] != want {
		t.Errorf("the month is %+v", month.Samples)
	}
	if !month.Since.Equal(at("2026-03-02 00:00")) || !month.Until.Equal(at("2026-04-01 00:00")) {
		t.Errorf("the month is from %v to %v", month.Since, month.Until)
	}
	if _, err := ParseRange("2h"); fault.KindOf(err) != fault.Invalid {
		t.Errorf("an unknown range gives %v", err)
	}
}

func TestOnlyTheLatestHourTakesMemory(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	web := b.machine("web")
	tab := b.start("web")
	for i := range 3000 {
		b.pass(3 * time.Second)
		tab.Record(Reading{MemoryBytes: 1})
		b.survey(Holding{web, int64(i)})
	}
	if slots := len(tab.subject.recent); slots < 360 || slots > 362 {
		t.Errorf("a busy machine has %d slots", slots)
	}
	tab.Switch(Reading{}, false)
	b.pass(61 * time.Minute)
	tab.Record(Reading{})
	if b.survey(Holding{web, 2999}); tab.subject.recent != nil {
		t.Errorf("a sleeping machine has %d slots", len(tab.subject.recent))
	}
}
