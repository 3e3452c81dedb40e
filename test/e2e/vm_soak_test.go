//go:build soak

package e2e

import "testing"

// These tests take too long under emulation for the slow suite. Other suites run them on gVisor.

func TestSoakPrivilegesPolicyOnVM(t *testing.T) {
	on(t, "vm", testPrivilegesPolicy)
}

func TestSoakResizeOnVM(t *testing.T) {
	on(t, "vm", testResize)
}

func TestSoakURLWakesTheMachineAndWaitsForItsServiceOnVM(t *testing.T) {
	on(t, "vm", testURLWakesTheMachineAndWaitsForItsService)
}

func TestSoakRandomOperationsOnVM(t *testing.T) { on(t, "vm", testManyRandomOperations) }

func TestSoakAGibibyteGoesInAndOutOnVM(t *testing.T) { on(t, "vm", testAGibibyteGoesInAndOut) }
