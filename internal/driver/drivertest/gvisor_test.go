package drivertest_test

import (
	"testing"

	"github.com/roostvm/roost/internal/driver/drivertest"
	"github.com/roostvm/roost/internal/driver/gvisor"
	"github.com/roostvm/roost/internal/roosttest"
)

// The vm driver runs the suite in its own package, beside the tests that share
// its host.
func TestGVisor(t *testing.T) {
	drivertest.Run(t, drivertest.NewHost(t, drivertest.Boundary{Driver: gvisor.New(), Runtime: roosttest.Parts(t).Runsc}))
}
