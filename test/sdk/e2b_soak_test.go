//go:build soak

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakE2BWithVMs(t *testing.T) {
	t.Parallel()
	runE2B(t, "fast", roosttest.Options{Isolation: "vm"})
}
