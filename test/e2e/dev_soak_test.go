//go:build soak

package e2e

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/internal/roosttest"
)

// The server is in the host's network, to reach the package registries.
func TestSoakDevIsBuiltFromItsRecipe(t *testing.T) {
	s := &site{Server: roosttest.Start(t, roosttest.Options{}), t: t}
	out, err := s.Command("create", "work", "--image", "dev").CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "Building the image dev") {
		t.Fatalf("create: %v", err)
	}
	s.box("work").sh("set -e; claude --version; codex --version; gemini --version; go version; test ! -e /etc/dpkg/dpkg.cfg.d/99mmdebstrap")
}
