// Package version says which release of roost a program belongs to.
package version

import "runtime/debug"

// unreleased is also where scripts/version.sh starts from.
const unreleased = "v0.1.0-dev"

// stamp is set by the linker, in a package's build.
var stamp string

// String is the version of the package or of the module that the program came from.
func String() string {
	if stamp != "" {
		return stamp
	}
	if module := Module(); module != "" {
		return module
	}
	return unreleased
}

// Module is the version at which "go install" finds this program's source, or ""
// for a build from a checkout.
func Module() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Sum != "" {
		return info.Main.Version
	}
	return ""
}
