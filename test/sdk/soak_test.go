//go:build soak

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

func TestSoakJavaScriptSDKWithVMs(t *testing.T) {
	t.Parallel()
	runSuite(t, "all.js", roosttest.Options{Isolation: "vm", Dev: devserver.DevBuilt})
}
