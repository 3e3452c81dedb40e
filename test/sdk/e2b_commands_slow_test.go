//go:build slow

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

// Terminals, signals and process groups are the guest kernel's, and so differ by boundary.
func TestSlowE2BCommandsWithVMs(t *testing.T) {
	t.Parallel()
	if startE2B(t, roosttest.Options{Isolation: "vm"}).node(t, "", "run.js", "fast/commands.js") < 2 {
		t.Error("no case ran")
	}
}
