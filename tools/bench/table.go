package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"
)

// settleTime lets the tail of one run, such as a teardown in the kernel, end before
// the next is timed.
const settleTime = 200 * time.Millisecond

// row is one line of the table.
type row struct {
	measure, roost, baseline, ratio, target string
	met                                     bool
}

// trial does one run. It calls timed once, around the part that counts.
type trial func(timed func(func() error) error) error

type samples []time.Duration

// interleave takes turns between trials, after one round to warm the caches.
func interleave(runs int, trials ...trial) ([]samples, error) {
	results := make([]samples, len(trials))
	for round := range runs + 1 {
		for i, try := range trials {
			err := try(func(f func() error) error {
				time.Sleep(settleTime)
				start := time.Now()
				err := f()
				if round > 0 {
					results[i] = append(results[i], time.Since(start))
				}
				return err
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return results, nil
}

// only is a trial with nothing before or after the timed part.
func only(f func() error) trial {
	return func(timed func(func() error) error) error { return timed(f) }
}

// percentile is by nearest rank.
func percentile[T cmp.Ordered](values []T, p float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p*float64(len(values))))-1]
}

func (s samples) percentile(p float64) time.Duration { return percentile(s, p) }

func (s samples) String() string {
	unit, name := time.Millisecond, "ms"
	if s.percentile(0.5) >= time.Second {
		unit, name = time.Second, "s"
	}
	in := func(p float64) float64 { return float64(s.percentile(p)) / float64(unit) }
	digits := 0
	if in(0.5) < 10 {
		digits = 2
	}
	return fmt.Sprintf("%.*f / %.*f %s", digits, in(0.5), digits, in(0.95), name)
}

func compare(measure string, ours samples, baseline string, theirs samples, target float64) row {
	ratio := float64(ours.percentile(0.5)) / float64(theirs.percentile(0.5))
	return row{
		measure: fmt.Sprintf("%s (%d runs)", measure, len(ours)), roost: ours.String(), baseline: fmt.Sprintf("%s: %v", baseline, theirs),
		ratio: fmt.Sprintf("%.3g×", ratio), target: fmt.Sprintf("%g×", target), met: ratio <= target,
	}
}

func printTable(out io.Writer, rows []row) error {
	var table strings.Builder
	table.WriteString("| Measure | roost, median / p95 | Baseline, median / p95 | Ratio | Target | Met |\n| --- | --- | --- | --- | --- | --- |\n")
	for _, r := range rows {
		met := "no"
		if r.met {
			met = "yes"
		}
		fmt.Fprintf(&table, "| %s | %s | %s | %s | %s | %s |\n", r.measure, r.roost, r.baseline, r.ratio, r.target, met)
	}
	_, err := io.WriteString(out, table.String())
	return err
}
