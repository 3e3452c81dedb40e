//go:build slow

package e2e

import "testing"

// This takes too long under emulation for the quick suite, which runs it on gVisor.
func TestSlowAGuestCannotStandInTheWayOnVM(t *testing.T) {
	on(t, "vm", testAGuestCannotStandInTheWay)
}
