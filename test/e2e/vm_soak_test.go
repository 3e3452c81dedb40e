//go:build soak

package e2e

import "testing"

func init() { soaking = true }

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

func TestSoakACheckpointIsForkedOnVM(t *testing.T) { on(t, "vm", testACheckpointIsForked) }

func TestSoakPulledImagesBootOnVM(t *testing.T) { on(t, "vm", testPulledImagesBoot) }

func TestSoakPrivateNetworksInVMs(t *testing.T) { testPrivateNetworks(t, "vm") }

func TestSoakDockerfileVM(t *testing.T) { on(t, "vm", testDockerfile) }

func TestSoakBuildFromScratchVM(t *testing.T) { on(t, "vm", testBuildFromScratch) }

func TestSoakOrganizationLimitsWithVMs(t *testing.T) { on(t, "vm", testOrganizationLimits) }

func TestSoakUsageWithVMs(t *testing.T) { on(t, "vm", testUsage) }

func TestSoakATemplateStartsMachinesWithItsProcessesOnVM(t *testing.T) {
	on(t, "vm", testATemplateStartsMachinesWithItsProcesses)
}

func TestSoakATemplatesDiskIsEnoughOnVM(t *testing.T) { on(t, "vm", testATemplatesDiskIsEnough) }

func TestSoakConnectorsInAVM(t *testing.T) { useConnectors(t, "vm") }

func TestSoakOnlyAChangedMachineIsCheckpointedAtSleepOnVM(t *testing.T) {
	on(t, "vm", testOnlyAChangedMachineIsCheckpointedAtSleep)
}

func TestSoakFilesAreEditedAndWatchedOnVM(t *testing.T) {
	on(t, "vm", testFilesAreEditedAndWatched)
}

func TestSoakACheckFindsAMachineThatHangsOnVM(t *testing.T) {
	on(t, "vm", testACheckFindsAMachineThatHangs)
}

func TestSoakInsideOnVM(t *testing.T) {
	on(t, "vm", testInside)
}

func TestSoakATaskHoldsAMachineAwakeUntilItExpiresOnVM(t *testing.T) {
	on(t, "vm", testATaskHoldsAMachineAwakeUntilItExpires, "--idle", "500ms")
}

func TestSoakResourcesPolicyOnVM(t *testing.T) {
	on(t, "vm", testResourcesPolicy)
}

func TestSoakPortsLeadIntoAMachineOnVM(t *testing.T) {
	on(t, "vm", testPortsLeadIntoAMachine)
}

func TestSoakServicesComeBackOnVM(t *testing.T) {
	on(t, "vm", testServicesComeBack)
}

func TestSoakAQuietServiceSleepsWithItsMachineOnVM(t *testing.T) {
	on(t, "vm", testAQuietServiceSleepsWithItsMachine, "--idle", "1s", "--hibernate-after", "500ms")
}

func TestSoakCheckpointDiffOnVM(t *testing.T) {
	on(t, "vm", testCheckpointDiff)
}

func TestSoakViewsNeverCostABootOnVM(t *testing.T) {
	on(t, "vm", testViewsNeverCostABoot)
}

func TestSoakCheckpointsAreReadableInsideOnVM(t *testing.T) {
	on(t, "vm", testCheckpointsAreReadableInside)
}

func TestSoakManyCommandsAtOnceOnVM(t *testing.T) {
	on(t, "vm", testManyCommandsAtOnce)
}

func TestSoakAFullDiskHurtsOnlyTheWriterOnVM(t *testing.T) {
	on(t, "vm", testAFullDiskHurtsOnlyTheWriter)
}

func TestSoakAMachineSleepsThroughAnUpgradeOfTheAgentOnVM(t *testing.T) {
	on(t, "vm", testAMachineSleepsThroughAnUpgradeOfTheAgent)
}

func TestSoakCronOnVM(t *testing.T) { testCron(t, "vm") }

func TestSoakAptWorksOnVM(t *testing.T) { testAptWorks(t, "vm") }
