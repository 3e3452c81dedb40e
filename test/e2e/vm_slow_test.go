//go:build slow

package e2e

import "testing"

// These tests take too long under emulation for the quick suite, which runs them on gVisor.

func TestSlowAGuestCannotStandInTheWayOnVM(t *testing.T) {
	on(t, "vm", testAGuestCannotStandInTheWay)
}
