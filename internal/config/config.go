// Package config resolves settings: from flags, then ROOST_* variables, then one
// config file, then what a node of a cluster remembers.
//
// A setting is declared once, as a flag. Its variable and its key in the file
// follow from the flag's name.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// The defaults that server and client share.
const (
	DefaultData   = "/var/lib/roost"
	DefaultFile   = "/etc/roost/config.toml"
	DefaultListen = "127.0.0.1:7700"
)

// variable is the environment variable of a setting.
func variable(name string) string {
	return "ROOST_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

// settings returns a flag for every setting, at its default.
func settings() *pflag.FlagSet {
	all := pflag.NewFlagSet("settings", pflag.ContinueOnError)
	AddClientFlags(all)
	AddServerFlags(all)
	return all
}

// resolve returns every setting at its value. given holds the command's flags.
func resolve(given *pflag.FlagSet) (*pflag.FlagSet, error) {
	path, named := DefaultFile, true
	if f := given.Lookup("config"); f != nil && f.Changed {
		path = f.Value.String()
	} else if value := os.Getenv(variable("config")); value != "" {
		path = value
	} else {
		named = false
	}
	all := settings()
	// The default file is the server's, so its host's other users may not see it.
	err := readFile(path, all)
	if err != nil && (named || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)) {
		return nil, err
	}
	var errs []error
	all.VisitAll(func(setting *pflag.Flag) {
		source, value := variable(setting.Name), strings.TrimSpace(os.Getenv(variable(setting.Name)))
		// The usage tells a setting from a command's own flag of the same name.
		if f := given.Lookup(setting.Name); f != nil && f.Changed && f.Usage == setting.Usage {
			source, value = "--"+f.Name, f.Value.String()
		} else if value == "" {
			return
		}
		setting.Changed = true
		if err := setting.Value.Set(value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		}
	})
	return all, errors.Join(errs...)
}

func text(all *pflag.FlagSet, name string) string { return all.Lookup(name).Value.String() }
