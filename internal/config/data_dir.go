package config

import (
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/internal/datadir"
)

// DataDir resolves the data directory for a command that has only the client's flags.
func DataDir(flags *pflag.FlagSet) (datadir.Dir, error) {
	a, err := Ask(flags)
	return a.data, err
}
