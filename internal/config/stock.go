package config

import (
	"fmt"
	"strconv"

	"github.com/spf13/pflag"
)

const maxStock = 256

// Stock says how much a server starts ahead of need.
type Stock struct {
	// Ready counts whole machines, and Spare runtimes.
	Ready, Spare int
}

func addStockFlags(flags *pflag.FlagSet) {
	flags.Var(newValue("count", "1", parseStock), "ready", "machines to keep booted and paused, for a create to take; 0 for none")
	flags.Var(newValue("count", "2", parseStock), "spare", "gvisor runtimes to keep started, for a create, wake, fork or restore to take; 0 for none")
}

func stockOf(all *pflag.FlagSet) Stock {
	return Stock{Ready: parsed[int](all, "ready"), Spare: parsed[int](all, "spare")}
}

func parseStock(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 || count > maxStock {
		return 0, fmt.Errorf("%q is not a whole number from 0, for none, to %d", text, maxStock)
	}
	return count, nil
}
