package bench

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Percentile is by nearest rank. There must be a value.
func Percentile[T cmp.Ordered](values []T, p float64) T {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(p*float64(len(values))))-1]
}

// Samples are the times of a trial's runs.
type Samples []time.Duration

// Median is the lower one of an even number.
func (s Samples) Median() time.Duration { return Percentile(s, 0.5) }

// P95 is the slowest of fewer than 20.
func (s Samples) P95() time.Duration { return Percentile(s, 0.95) }

// String gives the median and p95, as in "1.57 / 1.74 s".
func (s Samples) String() string {
	unit, name := time.Millisecond, "ms"
	if s.Median() >= time.Second {
		unit, name = time.Second, "s"
	}
	median, p95 := float64(s.Median())/float64(unit), float64(s.P95())/float64(unit)
	digits := 0
	if median < 10 {
		digits = 2
	}
	return fmt.Sprintf("%.*f / %.*f %s", digits, median, digits, p95, name)
}
