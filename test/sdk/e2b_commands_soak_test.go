//go:build soak

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakE2BLastingFilesWithVMs(t *testing.T) {
	t.Parallel()
	if startE2B(t, roosttest.Options{Isolation: "vm"}).node(t, "", "run.js", "slow/files.js") < 2 {
		t.Error("no case ran")
	}
}

func TestSoakE2BBackgroundCommandsWithVMs(t *testing.T) {
	t.Parallel()
	if startE2B(t, roosttest.Options{Isolation: "vm"}).node(t, "", "run.js", "slow/background.js") < 2 {
		t.Error("no case ran")
	}
}
