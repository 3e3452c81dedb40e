//go:build slow

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func TestSlowE2B(t *testing.T) {
	t.Parallel()
	runE2B(t, "slow", roosttest.Options{Interpreter: true})
}
