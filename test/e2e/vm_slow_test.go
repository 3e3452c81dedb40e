//go:build slow

package e2e

import "testing"

// These tests take too long under emulation for the quick suite, which runs them on gVisor.

func TestSlowOnlyAChangedMachineIsCheckpointedAtSleepOnVM(t *testing.T) {
	on(t, "vm", testOnlyAChangedMachineIsCheckpointedAtSleep)
}

func TestSlowFilesAreEditedAndWatchedOnVM(t *testing.T) {
	on(t, "vm", testFilesAreEditedAndWatched)
}

func TestSlowACheckFindsAMachineThatHangsOnVM(t *testing.T) {
	on(t, "vm", testACheckFindsAMachineThatHangs)
}

func TestSlowInsideOnVM(t *testing.T) {
	on(t, "vm", testInside)
}

func TestSlowATaskHoldsAMachineAwakeUntilItExpiresOnVM(t *testing.T) {
	on(t, "vm", testATaskHoldsAMachineAwakeUntilItExpires, "--idle", "500ms")
}

func TestSlowResourcesPolicyOnVM(t *testing.T) {
	on(t, "vm", testResourcesPolicy)
}

func TestSlowPortsLeadIntoAMachineOnVM(t *testing.T) {
	on(t, "vm", testPortsLeadIntoAMachine)
}

func TestSlowServicesComeBackOnVM(t *testing.T) {
	on(t, "vm", testServicesComeBack)
}

func TestSlowAQuietServiceSleepsWithItsMachineOnVM(t *testing.T) {
	on(t, "vm", testAQuietServiceSleepsWithItsMachine, "--idle", "1s", "--hibernate-after", "500ms")
}

func TestSlowCheckpointDiffOnVM(t *testing.T) {
	on(t, "vm", testCheckpointDiff)
}

func TestSlowViewsNeverCostABootOnVM(t *testing.T) {
	on(t, "vm", testViewsNeverCostABoot)
}

func TestSlowCheckpointsAreReadableInsideOnVM(t *testing.T) {
	on(t, "vm", testCheckpointsAreReadableInside)
}

func TestSlowManyCommandsAtOnceOnVM(t *testing.T) {
	on(t, "vm", testManyCommandsAtOnce)
}

func TestSlowAFullDiskHurtsOnlyTheWriterOnVM(t *testing.T) {
	on(t, "vm", testAFullDiskHurtsOnlyTheWriter)
}

func TestSlowAGuestCannotStandInTheWayOnVM(t *testing.T) {
	on(t, "vm", testAGuestCannotStandInTheWay)
}

func TestSlowAMachineSleepsThroughAnUpgradeOfTheAgentOnVM(t *testing.T) {
	on(t, "vm", testAMachineSleepsThroughAnUpgradeOfTheAgent)
}
