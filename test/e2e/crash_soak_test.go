//go:build soak

package e2e

import "testing"

func TestSoakCrashesLoseNothing(t *testing.T) { crashRounds(t, "gvisor", 1000) }

func TestSoakCrashesLoseNothingOnVM(t *testing.T) { crashRounds(t, "vm", 60) }
