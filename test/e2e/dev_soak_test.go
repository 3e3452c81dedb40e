//go:build soak

package e2e

import (
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/roosttest"
)

// The server is in the host's network, to reach the package registries.
func TestSoakDevIsBuiltFromItsRecipe(t *testing.T) {
	s := newPlainSite(t, roosttest.Options{})
	out, err := s.Command("create", "work", "--image", "dev").CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "Building the image dev") {
		t.Fatalf("create: %v", err)
	}
	s.box("work").sh("set -e; claude --version; codex --version; gemini --version; go version; test ! -e /etc/dpkg/dpkg.cfg.d/99mmdebstrap")
}

func TestSoakDevAsTheDefaultInAVM(t *testing.T) {
	t.Parallel()
	s := newSite(t, roosttest.Options{Isolation: "vm", Dev: devserver.DevBuilt, Args: []string{"--default-image", "dev"}})
	b := s.createWith("work", client.MachineOptions{})
	if image := b.info().Image; image != "dev" {
		t.Errorf("the image is %s", image)
	}
	b.want("echo 'int main(void) { return 42; }' >a.c; make -s a; ./a; echo $? $(whoami)", "42 sprite")
}
