//go:build slow && soak

package e2e

import "testing"

func TestSoakDockerBuildsAndComposesInAVM(t *testing.T) { onDev(t, "vm", testDockerBuildsAndComposes) }
func TestSoakDockerStaysWithinBoundsInAVM(t *testing.T) { onDev(t, "vm", testDockerStaysWithinBounds) }
func TestSoakDockerFromAptInAVM(t *testing.T)           { testDockerFromApt(t, "vm") }

func TestSoakDockerFromApt(t *testing.T) { testDockerFromApt(t, "gvisor") }

func TestSoakDockerBuildsAndComposes(t *testing.T) { onDev(t, "gvisor", testDockerBuildsAndComposes) }

func TestSoakDockerSurvivesSleepAndForksInAVM(t *testing.T) {
	onDev(t, "vm", testDockerSurvivesSleepAndForks)
}
