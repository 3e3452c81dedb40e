//go:build slow

package sdk

import (
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

// The machine would pause many times over, were the commands not to hold it.
func TestSlowASilentCommandSurvivesWithTheJavaScriptSDK(t *testing.T) {
	t.Parallel()
	runSuite(t, "silence.js", roosttest.Options{Args: []string{"--idle", "5s"}})
}
