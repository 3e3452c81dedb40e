package meter

import (
	"iter"
	"math"
	"math/bits"
	"time"

	"github.com/roostvm/roost/internal/price"
)

// Lengths of time, in milliseconds.
const (
	hour = int64(time.Hour / time.Millisecond)
	day  = 24 * hour
)

// Amounts is what was used in some time. The units are whole, so sums are exact.
type Amounts price.Quantities

// Cost is a decimal number, or empty if there are no prices.
func (a Amounts) Cost(prices price.List) string { return prices.Cost(price.Quantities(a)) }

func (a *Amounts) fields() [7]*int64 {
	return [...]*int64{&a.RunningMillis, &a.CPUMicros, &a.MemoryMiBSeconds, &a.StoredMiBSeconds, &a.WrittenBytes, &a.SentBytes, &a.ReceivedBytes}
}

func (a Amounts) plus(b Amounts) Amounts {
	more := b.fields()
	for i, field := range a.fields() {
		*field += *more[i]
	}
	return a
}

// spread divides the amounts evenly among the hours between two times. The parts
// add up to the whole.
func (a Amounts) spread(from, to int64) iter.Seq2[int64, Amounts] {
	return func(yield func(int64, Amounts) bool) {
		from := max(from, to-keptDays*day) // a clock that was set from 1970
		rest := a
		for end := floor(from, hour) + hour; end < to; from, end = end, end+hour {
			var part Amounts
			into := part.fields()
			for i, field := range rest.fields() {
				high, low := bits.Mul64(uint64(*field), uint64(end-from))
				share, _ := bits.Div64(high, low, uint64(to-from))
				*into[i], *field = int64(share), *field-int64(share)
			}
			if !yield(end-hour, part) {
				return
			}
		}
		yield(floor(min(from, to), hour), rest)
	}
}

func mibSeconds(bytes, millis int64) int64 {
	return int64(math.Round(float64(bytes) / (1 << 20) * float64(millis) / 1000))
}

func floor(at, step int64) int64 { return at - at%step }

// monthOf returns the start of the calendar month, in UTC.
func monthOf(at int64) int64 {
	year, month, _ := timeOf(at).Date()
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMilli()
}

func monthAfter(at int64) int64 { return timeOf(monthOf(at)).AddDate(0, 1, 0).UnixMilli() }

func timeOf(at int64) time.Time { return time.UnixMilli(at).UTC() }
