package machine

import (
	"runtime"
	"testing"
	"time"
)

func TestMeter(t *testing.T) {
	const limit, never = 30 * time.Second, 0
	percent := func(n time.Duration) usage { return usage{cpu: n * time.Second / 100} }
	for _, c := range []struct {
		name        string
		load        usage // what each second uses
		from, until int   // the seconds of the load
		usedAt      int
		share       float64
		want        int // the first second at which it is idle; sampling starts at 1
	}{
		{name: "nothing runs", want: 31},
		{name: "a client came", usedAt: 20, want: 51},
		{name: "a daemon ticks", load: percent(5), until: 999, want: 31},
		{name: "a daemon chatters", load: usage{disk: 4 << 10, network: 1 << 10}, until: 999, want: 31},
		{name: "a short burst", load: percent(100), from: 10, until: 11, want: 31},
		{name: "a burst at the limit", load: percent(100), from: 31, until: 31, want: 32},
		{name: "a build that ends", load: percent(400), until: 100, want: 130},
		{name: "a build that starts at the limit", load: percent(100), from: 31, until: 999, want: never},
		{name: "slow, steady work", load: percent(11), until: 999, want: never},
		{name: "work on a crowded host", load: percent(7), until: 999, share: leastCPUShare, want: never},
		{name: "disk alone", load: usage{disk: 300 << 10}, until: 999, want: never},
		{name: "network alone", load: usage{network: 20 << 10}, until: 999, want: never},
	} {
		start := time.Unix(1e9, 0)
		var mt quietSpell
		var now usage
		lastUsed, got := start, never
		if c.share == 0 {
			c.share = idleCPUShare
		}
		for second := 1; second <= 300 && got == never; second++ {
			now.at = start.Add(time.Duration(second) * time.Second)
			if c.from <= second && second <= c.until {
				now.cpu, now.disk, now.network = now.cpu+c.load.cpu, now.disk+c.load.disk, now.network+c.load.network
			}
			if second == c.usedAt {
				lastUsed = now.at
			}
			if mt.idle(now, lastUsed, limit, c.share) {
				got = second
			}
		}
		if got != c.want {
			t.Errorf("%s: idle at second %d, want %d", c.name, got, c.want)
		}
	}
}

func TestCPUThresholdStaysBelowAFairShare(t *testing.T) {
	cores := runtime.NumCPU()
	if alone, crowded := cpuThreshold(0), cpuThreshold(1000*cores); alone != idleCPUShare || crowded != leastCPUShare {
		t.Errorf("the threshold runs from %v to %v", alone, crowded)
	}
	for running := 1; running <= 8*cores; running++ {
		got, fair := cpuThreshold(running), float64(cores)/float64(running)
		if got > fair/2 || got > cpuThreshold(running-1) {
			t.Errorf("with %d running, each gets %v of a core and the threshold is %v", running, fair, got)
		}
	}
}
