package plot

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestScales(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		most, limit float64
		round       func(float64) float64
		want        float64
	}{
		{0, 0, Decimal, 1}, {0.17, 2, Decimal, 0.2}, {0.9, 2, Decimal, 2}, {2.1, 2, Decimal, 3}, {4100, 0, Decimal, 6000}, {1000, 0, Decimal, 1000},
		{0, 0, Binary, 1024}, {40 * mib, 512 * mib, Binary, 64 * mib}, {600 * mib, 640 * mib, Binary, 640 * mib}, {700 * mib, 640 * mib, Binary, 1024 * mib},
		{45, 0, Clock, 60}, {61, 0, Clock, 120}, {3500, 0, Clock, 3600}, {5 * 3600, 0, Clock, 6 * 3600},
	} {
		if got := Top(c.most, c.limit, c.round); got != c.want {
			t.Errorf("%v of %v: the scale ends at %v, want %v", c.most, c.limit, got, c.want)
		}
	}
}

func TestAScaleHoldsItsValuesAndWastesLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		most := math.Pow(10, 3.1+random.Float64()*10)
		limit := most * math.Pow(10, random.Float64()*4-2)
		for _, round := range []func(float64) float64{Decimal, Binary, Clock} {
			if top := Top(most, limit, round); top < most || top > 4*most {
				t.Fatalf("%v of %v: the scale ends at %v", most, limit, top)
			}
		}
	}
}

func TestShapesBreakWhereAValueIsMissing(t *testing.T) {
	values := []float64{math.NaN(), 0, 2, math.NaN(), 0.001}
	line, area := Line(values, 4)
	for got, want := range map[string]string{
		line:            "M1 100.0L1.5 100.0L2.5 50.0H3M4 100.0L4.5 100.0H5",
		area:            "M1 100.0L1.5 100.0L2.5 50.0H3V100H1ZM4 100.0L4.5 100.0H5V100H4Z",
		Bars(values, 4): "M2.15 100V50.0h.7V100ZM4.15 100V99.0h.7V100Z",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if most := Most(values); most != 2 {
		t.Errorf("the most is %v", most)
	}
}

func TestTicks(t *testing.T) {
	for _, c := range []struct {
		first string
		step  time.Duration
		steps int
		want  []string
	}{
		{"01 09:52:10", 10 * time.Second, 90, []string{"01 09:55:00", "01 10:00:00", "01 10:05:00"}},
		{"01 09:59:30", 30 * time.Second, 120, []string{"01 10:15:00", "01 10:30:00", "01 10:45:00"}},
		{"01 10:00:00", time.Hour, 24, []string{"01 12:00:00", "01 18:00:00", "02 00:00:00", "02 06:00:00"}},
		{"01 00:00:00", 24 * time.Hour, 30, []string{"05 00:00:00", "13 00:00:00", "21 00:00:00", "29 00:00:00"}},
		{"01 00:00:00", 24 * time.Hour, 1, []string{"01 00:00:00"}},
		{"01 00:00:00", time.Hour, 0, nil},
	} {
		const layout = "02 15:04:05"
		first, err := time.Parse("2006-01-"+layout, "2026-03-"+c.first)
		if err != nil {
			t.Fatal(err)
		}
		var starts []time.Time
		for i := range c.steps {
			starts = append(starts, first.Add(time.Duration(i)*c.step))
		}
		var got []string
		for _, i := range Ticks(starts) {
			got = append(got, starts[i].Format(layout))
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%d steps of %v from %s: got %q, want %q", c.steps, c.step, c.first, got, c.want)
		}
	}
}
