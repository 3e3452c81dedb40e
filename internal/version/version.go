// Package version says which release of roost a program belongs to.
package version

import "runtime/debug"

const unreleased = "v0.1.0-dev"

// String is the module's version if the program was built from a release.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		return info.Main.Version
	}
	return unreleased
}
