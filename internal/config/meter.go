package config

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/price"
)

// Meter has the settings of limits and usage.
type Meter struct {
	// MemoryReserve is negative for auto, and zero for none.
	MemoryReserve int64
	Prices        price.List
}

func addMeterFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("size", Auto, parseReserve), "memory-reserve", "host memory to keep available, by hibernating paused machines and refusing starts; 0 for none")
	flags.Var(newValue("prices", "", price.Parse), "prices", "prices for roost usage, such as cpu-hour=0.07,egress-gib=0.02,currency=USD")
}

func meterOf(all *pflag.FlagSet) Meter {
	return Meter{MemoryReserve: parsed[int64](all, "memory-reserve"), Prices: parsed[price.List](all, "prices")}
}

func parseReserve(text string) (int64, error) {
	switch strings.ToLower(text) {
	case Auto:
		return -1, nil
	case "0":
		return 0, nil
	}
	size, err := parseSize(text)
	if err != nil {
		return 0, fmt.Errorf("%w, or as auto or 0", err)
	}
	return size, nil
}
