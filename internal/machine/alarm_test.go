package machine

import (
	"slices"
	"testing"
	"time"

	"github.com/roostvm/roost/internal/wire"
)

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func TestAMachineThatKeepsCrashingIsWokenEverMoreSlowly(t *testing.T) {
	for name, due := range map[string]func(n int) time.Time{
		"for one entry":           func(int) time.Time { return noon },
		"for ever new past times": func(n int) time.Time { return noon.Add(-time.Duration(5000-n) * time.Minute) },
	} {
		var a alarm
		var rings []int
		for n := range 2300 {
			if a.wantsRing(second(n), due(n), startLead) {
				a.rang(second(n), due(n))
				rings = append(rings, n)
			}
		}
		if want := []int{0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 1623, 2223}; !slices.Equal(rings, want) {
			t.Errorf("%s: woken at %v, want %v", name, rings, want)
		}
		if !a.wantsRing(second(2325), second(2340), startLead) {
			t.Errorf("%s: the next entry has to wait too", name)
		}
	}
}

func TestWakesComeEarlierForACrowd(t *testing.T) {
	var a alarm
	for _, c := range []struct {
		state       State
		crowd, lead int
	}{{Paused, 100, 3}, {Hibernated, 1, 15}, {Stopped, 40, 35}, {Hibernated, 9999, 300}} {
		lead := leadFor(c.state, c.crowd, 4)
		if a.wantsRing(second(-c.lead-1), noon, lead) || !a.wantsRing(second(-c.lead), noon, lead) || a.wantsRing(noon, time.Time{}, lead) {
			t.Errorf("one of %d that is %s is woken %s early, want %d s", c.crowd, c.state, lead, c.lead)
		}
	}
}

func TestWhatCronHoldsAwake(t *testing.T) {
	var early, late alarm
	early.rang(second(-100), noon)
	late.rang(second(500), noon)
	job := alarm{report: wire.CronState{Started: noon}}
	for name, c := range map[string]struct {
		alarm alarm
		state State
		now   int
		due   time.Time
		want  bool
	}{
		"no entry":                   {state: Running},
		"an entry in a while":        {state: Running, now: -10, due: noon},
		"an entry in a moment":       {state: Running, now: -2, due: noon, want: true},
		"an entry that never starts": {state: Running, now: 61, due: noon},
		"woken early":                {early, Running, -90, noon, true},
		"woken early, and done":      {early, Running, 1, second(60), false},
		"woken late":                 {late, Running, 510, noon, true},
		"woken late, in vain":        {late, Running, 561, noon, false},
		"a quiet job":                {job, Running, 3599, time.Time{}, true},
		"a job past the limit":       {job, Running, 3601, time.Time{}, false},
		"paused in a job":            {job, Paused, 10, second(600), false},
		"paused, soon to be woken":   {state: Paused, now: -20, due: noon, want: true},
	} {
		if got := c.alarm.holds(second(c.now), c.due, c.state); got != c.want {
			t.Errorf("%s: held is %v", name, got)
		}
	}
}
