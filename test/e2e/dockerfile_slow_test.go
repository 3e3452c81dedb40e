//go:build slow

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSlowDockerfileVM(t *testing.T) { on(t, "vm", testDockerfile) }

func TestSlowBuildFromScratchVM(t *testing.T) { on(t, "vm", testBuildFromScratch) }

func TestSlowBuildOnBaseAndOnTemplates(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.build("tools", "FROM base\nRUN echo $(whoami) $PWD >/etc/built", client.BuildOptions{})
		b := s.createWith("tools", client.MachineOptions{Image: "tools"})
		b.want("cat /etc/built; whoami; sudo whoami; cat /etc/hostname", "root /\nsprite\nroot\ntools")
	})
}
