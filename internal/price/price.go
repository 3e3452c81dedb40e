// Package price turns usage into money, in exact arithmetic.
package price

import (
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/roostvm/roost/internal/fault"
)

// costPlaces is how many decimal places a cost has. It is rounded once, at the end.
const costPlaces = 6

// Quantities are the things that can have a price.
type Quantities struct {
	RunningMillis, CPUMicros           int64
	MemoryMiBSeconds, StoredMiBSeconds int64
	WrittenBytes                       int64
	// SentBytes is egress, and ReceivedBytes what came back.
	SentBytes, ReceivedBytes int64
}

// unit is what a price is for.
type unit struct {
	// size is how much of the quantity makes one.
	size     int64
	quantity func(Quantities) int64
}

var unitByName = map[string]unit{
	"running-hour":     {3600 * 1e3, func(q Quantities) int64 { return q.RunningMillis }},
	"cpu-hour":         {3600 * 1e6, func(q Quantities) int64 { return q.CPUMicros }},
	"memory-gib-hour":  {3600 << 10, func(q Quantities) int64 { return q.MemoryMiBSeconds }},
	"stored-gib-hour":  {3600 << 10, func(q Quantities) int64 { return q.StoredMiBSeconds }},
	"stored-gib-month": {730 * 3600 << 10, func(q Quantities) int64 { return q.StoredMiBSeconds }},
	"written-gib":      {1 << 30, func(q Quantities) int64 { return q.WrittenBytes }},
	"egress-gib":       {1 << 30, func(q Quantities) int64 { return q.SentBytes }},
}

var (
	decimal      = regexp.MustCompile(`^([0-9]{1,12}(\.[0-9]{1,18})?|\.[0-9]{1,18})$`)
	currencyCode = regexp.MustCompile(`^[A-Za-z]{1,12}$`)
)

// List is a set of prices. The zero value has none.
type List struct {
	// Currency is only a label, and may be empty.
	Currency string
	// ByUnit has decimal numbers.
	ByUnit map[string]string
}

// Parse reads a list such as "cpu-hour=0.07, egress-gib=0.02, currency=USD".
func Parse(text string) (List, error) {
	var p List
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || r == '\n' }) {
		name, value, paired := strings.Cut(item, "=")
		name, value = strings.ToLower(strings.ReplaceAll(strings.TrimSpace(name), "_", "-")), strings.TrimSpace(value)
		_, known := unitByName[name]
		switch {
		case name == "" && !paired:
		case !paired:
			return List{}, fault.New(fault.Invalid, "%.50q is not a price; write each like cpu-hour=0.07, with a decimal point and no comma in the number", name)
		case p.ByUnit[name] != "" || name == "currency" && p.Currency != "":
			return List{}, fault.New(fault.Invalid, "%s is given twice; keep one of the two", name)
		case name == "currency" && !currencyCode.MatchString(value):
			return List{}, fault.New(fault.Invalid, "the currency must be 1 to 12 letters, such as USD, not %.50q", value)
		case name == "currency":
			p.Currency = strings.ToUpper(value)
		case !known:
			return List{}, fault.New(fault.Invalid, "%.50q can have no price; these can: %s", name, strings.Join(slices.Sorted(maps.Keys(unitByName)), ", "))
		case !decimal.MatchString(value):
			return List{}, fault.New(fault.Invalid, "the price of %s must be a plain number such as 0.07, not %.50q; name a currency with currency=USD", name, value)
		case p.ByUnit == nil:
			p.ByUnit = map[string]string{name: value}
		default:
			p.ByUnit[name] = value
		}
	}
	switch {
	case p.ByUnit["stored-gib-hour"] != "" && p.ByUnit["stored-gib-month"] != "":
		return List{}, fault.New(fault.Invalid, "stored-gib-hour and stored-gib-month would charge twice for the same; keep one of the two")
	case p.ByUnit == nil && p.Currency != "":
		return List{}, fault.New(fault.Invalid, "there is a currency and no price; add one, like cpu-hour=0.07")
	}
	return p, nil
}

// Cost is a decimal number, or empty if there are no prices.
func (p List) Cost(q Quantities) string {
	if len(p.ByUnit) == 0 {
		return ""
	}
	var sum, each big.Rat
	for name, text := range p.ByUnit {
		u := unitByName[name]
		each.SetString(text)
		sum.Add(&sum, each.Mul(&each, big.NewRat(u.quantity(q), u.size)))
	}
	return sum.FloatString(costPlaces)
}
