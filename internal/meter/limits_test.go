package meter

import (
	"testing"
	"time"

	"github.com/roostvm/roost/internal/fault"
)

func TestTheCreationRateSlides(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	b.limit(func(l *Limits) { l.Creations = 3 })
	must(t, b.AdmitCreations(acme, 1))
	b.start("first")
	b.pass(20 * time.Second)
	must(t, b.AdmitCreations(acme, 2))
	b.start("second")
	b.start("third")
	b.flush()
	b.pass(10 * time.Second)
	full := fault.Count{Code: fault.CodeCreationRate, Limit: 3, Current: 3, Window: time.Minute}
	for range 2 {
		for n, wait := range map[int]time.Duration{1: 30 * time.Second, 2: 50 * time.Second, 4: 0} {
			full.RetryAfter = wait
			wantCount(t, b.AdmitCreations(acme, n), full)
		}
		b.crash()
	}
	must(t, b.AdmitCreations("other", 100))
	b.pass(30 * time.Second) // as it was told, and the refusals have spent nothing
	must(t, b.AdmitCreations(acme, 1))
	full.RetryAfter = 20 * time.Second
	wantCount(t, b.AdmitCreations(acme, 1), full)
}

func TestAForkIsAdmittedWholeOrNotAtAll(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	must(t, b.AdmitRunning(acme, 1000, func() int { t.Error("machines are counted without a limit"); return 0 }))
	b.limit(func(l *Limits) { l.Running = 5 })
	three := func() int { return 3 }
	must(t, b.AdmitRunning(acme, 2, three))
	wantCount(t, b.AdmitRunning(acme, 3, three), fault.Count{Code: fault.CodeConcurrent, Limit: 5, Current: 3})
}

func TestTheAllowanceEndsWithTheMonthOrARaise(t *testing.T) {
	b := newBench(t, "2026-12-31 22:00")
	b.limit(func(l *Limits) { l.Runtime = time.Hour })
	one, two := b.start("one"), b.start("two")
	b.pass(30*time.Minute - time.Millisecond)
	must(t, b.CheckAllowance(acme))
	b.pass(time.Millisecond) // without a reading
	spent := fault.Count{Code: fault.CodeAllowance, Limit: 3600, Current: 3600, RetryAfter: 90 * time.Minute}
	wantCount(t, b.CheckAllowance(acme), spent)
	one.Switch(Reading{}, false)
	two.Switch(Reading{}, false)
	b.flush()
	b.crash()
	wantCount(t, b.AdmitRunning(acme, 1, nil), spent)
	must(t, b.CheckAllowance("other"))

	b.limit(func(l *Limits) { l.Runtime = 2 * time.Hour })
	must(t, b.CheckAllowance(acme))
	three := b.start("three")
	b.pass(time.Hour)
	if !b.Review()[acme].AllowanceSpent {
		t.Error("the raised allowance is not spent")
	}
	b.pass(40 * time.Minute)
	for _, step := range []func(){func() {}, func() { three.Record(Reading{}) }, func() { b.flush(); b.crash() }} {
		step()
		if s := b.Standing(acme); s.AllowanceSpent || s.Runtime != 10*time.Minute || !s.Renews.Equal(at("2027-02-01 00:00")) {
			t.Errorf("ten minutes into the new month: %+v", s)
		}
	}
}

func TestClaimsOnTheDiskCountUntilASurveyHasThem(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	web := b.machine("web")
	b.limit(func(l *Limits) { l.DiskBytes = 100 })
	b.survey(Holding{web, 40})
	wantUsed := func(used int) {
		t.Helper()
		_, err := b.ClaimDisk(acme, "save", 1000)
		wantCount(t, err, fault.Count{Code: fault.CodeDisk, Limit: 100, Current: used})
	}
	done, err := b.ClaimDisk(acme, "save", 60)
	must(t, err)
	wantUsed(100)
	if _, err := b.ClaimDisk(acme, "create", 0); err == nil {
		t.Error("something of an unknown size was admitted at the limit")
	}
	must(t, b.Survey(acme, func() ([]Holding, error) { // it began too early to see the bytes
		done()
		return []Holding{{web, 40}}, nil
	}))
	wantUsed(100)
	b.survey(Holding{web, 70})
	wantUsed(70)
	b.flush()
	b.crash()
	wantUsed(70)
}

func TestABadLimitChangesNone(t *testing.T) {
	b := newBench(t, "2026-03-10 12:00")
	for i, bad := range []func(*Limits){
		func(l *Limits) { l.Warm = -2 },
		func(l *Limits) { l.Creations = maxMachines + 1 },
		func(l *Limits) { l.Runtime = MaxRuntime + 1 },
		func(l *Limits) { l.CreationWindow = 0 },
		func(l *Limits) { l.CreationWindow = 25 * time.Hour },
	} {
		err := b.SetLimits(t.Context(), acme, func(l *Limits) { l.Running = 1; bad(l) })
		if fault.KindOf(err) != fault.Invalid || b.Limits(acme) != NoLimits {
			t.Errorf("change %d: got %v and the limits %+v", i, err, b.Limits(acme))
		}
	}
	want := Limits{Creations: 1, CreationWindow: time.Hour, Running: 0, Warm: None, DiskBytes: 4, Runtime: 0}
	b.limit(func(l *Limits) { *l = want })
	if b.crash(); b.Limits(acme) != want {
		t.Errorf("the next server has %+v, want %+v", b.Limits(acme), want)
	}
}

func TestWritersWakeNoMoreOnceTheDiskLimitIsOverrun(t *testing.T) {
	const gib = 1 << 30
	b := newBench(t, "2026-03-10 12:00")
	store := func(bytes int64) error {
		b.survey(Holding{b.machine("web"), bytes})
		b.Review()
		return b.CheckOverrun(acme, "web")
	}
	must(t, store(100*gib))
	b.limit(func(l *Limits) { l.DiskBytes = 20 * gib })
	must(t, store(100*gib)) // its owner has to get in, to delete
	must(t, store(50*gib))
	must(t, store(52*gib-1))
	wantCount(t, store(52*gib), fault.Count{Code: fault.CodeDisk, Limit: 20 * gib, Current: 52 * gib})
	must(t, store(51*gib))
	b.flush()
	b.crash()
	must(t, store(52*gib))
	wantCount(t, store(53*gib), fault.Count{Code: fault.CodeDisk, Limit: 20 * gib, Current: 53 * gib})
	b.limit(func(l *Limits) { l.DiskBytes = 54 * gib })
	must(t, b.CheckOverrun(acme, "web"))
}
