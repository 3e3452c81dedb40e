// Package plot has the scales and the shapes of charts.
//
// A shape is an SVG path in a box that is one unit wide for each value and Height high,
// which is then stretched to fit. A value that is NaN is missing.
package plot

import (
	"fmt"
	"math"
	"strings"
	"time"
)

// Height is that of the box. The top of the scale is at 0.
const Height = 100

// Most returns the largest of the values that are there, or 0.
func Most(values []float64) (most float64) {
	for _, v := range values {
		if v > most {
			most = v
		}
	}
	return most
}

// Decimal rounds up to a number that is round, and so is its half. Zero gives 1.
func Decimal(v float64) float64 {
	if v <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(v)))
	for _, digit := range []float64{1, 2, 3, 4, 6, 8} {
		if digit*power >= v {
			return digit * power
		}
	}
	return 10 * power
}

// Binary rounds bytes up to a power of two, of at least a KiB.
func Binary(v float64) float64 { return math.Exp2(math.Ceil(math.Log2(max(v, 1024)))) }

// Clock rounds seconds up to a round number of seconds, minutes or hours.
func Clock(v float64) float64 {
	for _, unit := range []float64{3600, 60} {
		if v > unit {
			return Decimal(v/unit) * unit
		}
	}
	return Decimal(v)
}

// Top returns where a scale ends: at the limit if the values come near it, and otherwise
// at a round number, so that a small load is not a flat line.
func Top(most, limit float64, round func(float64) float64) float64 {
	if top := round(most); most > limit || top < limit/2 || limit == 0 {
		return top
	}
	return limit
}

func y(v, top float64) float64 { return Height - Height*min(v/top, 1) }

// Line returns a line through the values and the area below it. Both break where a value
// is missing, and cover the whole width of those that are there.
func Line(values []float64, top float64) (line, area string) {
	var lines, areas strings.Builder
	for _, run := range Runs(values, math.IsNaN) {
		if run.Kind {
			continue
		}
		points := fmt.Sprintf("M%d %.1f", run.From, y(values[run.From], top))
		for i := run.From; i < run.To; i++ {
			points += fmt.Sprintf("L%d.5 %.1f", i, y(values[i], top))
		}
		points += fmt.Sprint("H", run.To)
		lines.WriteString(points)
		fmt.Fprintf(&areas, "%sV%dH%dZ", points, Height, run.From)
	}
	return lines.String(), areas.String()
}

// Bars returns a bar for each value above zero. The least of them can still be seen.
func Bars(values []float64, top float64) string {
	var bars strings.Builder
	for i, v := range values {
		if v > 0 {
			fmt.Fprintf(&bars, "M%d.15 %dV%.1fh.7V%[2]dZ", i, Height, min(y(v, top), Height-1))
		}
	}
	return bars.String()
}

// Run is the items from From and before To, which are of one kind.
type Run[K comparable] struct {
	From, To int
	Kind     K
}

// Runs divides items where their kind changes.
func Runs[T any, K comparable](items []T, kindOf func(T) K) (runs []Run[K]) {
	for i, item := range items {
		if kind := kindOf(item); len(runs) == 0 || runs[len(runs)-1].Kind != kind {
			runs = append(runs, Run[K]{From: i, Kind: kind})
		}
		runs[len(runs)-1].To = i + 1
	}
	return runs
}

// mostTicks is how many labels fit the narrowest chart.
const mostTicks = 4

// Ticks chooses which steps get a label, given their starts. Steps that are shorter than
// a day get theirs at round times. None is so near an end that it would stick out.
func Ticks(starts []time.Time) (chosen []int) {
	n := len(starts)
	every, first := (n+mostTicks-1)/mostTicks, 0
	if n < 2 || starts[1].Sub(starts[0]) >= 24*time.Hour {
		first = every / 2
	} else {
		step := starts[1].Sub(starts[0])
		round := step
		for _, minutes := range []time.Duration{5, 15, 60, 3 * 60, 6 * 60, 12 * 60, 24 * 60, 48 * 60} {
			if int(round/step) < every {
				round = minutes * time.Minute
			}
		}
		every = max(int(round/step), every)
		first = int(starts[0].Add(round-1).Truncate(round).Sub(starts[0]) / step)
	}
	for i := first; i < n; i += every {
		if margin := n / 16; i >= margin && i < n-margin {
			chosen = append(chosen, i)
		}
	}
	return chosen
}
