package price

import (
	"math"
	"strings"
	"testing"
)

func TestCostsAreExact(t *testing.T) {
	for _, c := range []struct {
		prices string
		used   Quantities
		want   string
	}{
		{"", Quantities{CPUMicros: 1}, ""},
		{"cpu-hour=0", Quantities{CPUMicros: 1}, "0.000000"},
		{"cpu-hour=0.1,running-hour=0.2", Quantities{CPUMicros: 3600e6, RunningMillis: 3600e3}, "0.300000"},
		{" CPU_Hour = .07 ;\r\ncurrency=eur,", Quantities{CPUMicros: 1800e6}, "0.035000"},
		{"memory-gib-hour=0.04375", Quantities{MemoryMiBSeconds: 2048 * 3600}, "0.087500"},
		{"stored-gib-month=0.15", Quantities{StoredMiBSeconds: 1024 * 3600 * 365}, "0.075000"},
		{"stored-gib-hour=2", Quantities{StoredMiBSeconds: 1024 * 3600}, "2.000000"},
		{"egress-gib=0.0000005", Quantities{SentBytes: 1 << 30, ReceivedBytes: 1 << 40}, "0.000001"},
		{"written-gib=010", Quantities{WrittenBytes: 1 << 30}, "10.000000"},
		{"written-gib=1073741824", Quantities{WrittenBytes: math.MaxInt64}, "9223372036854775807.000000"},
	} {
		if list, err := Parse(c.prices); err != nil || list.Cost(c.used) != c.want {
			t.Errorf("%q: got %q (%v), want %q", c.prices, list.Cost(c.used), err, c.want)
		}
	}
}

func TestAPriceThatCouldBeMisreadIsRefused(t *testing.T) {
	for prices, want := range map[string]string{
		"cpu-hour=0,07":                        "decimal point",
		"cpu-hour=1,000.50":                    "no comma",
		"cpu-hour=$0.07":                       "plain number",
		"cpu-hour=-1":                          "plain number",
		"cpu-hour=1e999999999":                 "plain number",
		"cpu-hour=":                            "plain number",
		"cpu=1":                                "cpu-hour, egress-gib",
		"cpu-hour=1,CPU_HOUR=2":                "twice",
		"stored-gib-hour=1,stored-gib-month=1": "twice",
		"currency=USD":                         "no price",
		"cpu-hour=1,currency==1+1":             "letters",
	} {
		if _, err := Parse(prices); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", prices, err, want)
		}
	}
}
