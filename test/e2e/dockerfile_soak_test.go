//go:build soak

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSoakBuildOnBase(t *testing.T) {
	on(t, "gvisor", func(_ *testing.T, s *site) {
		s.build("tools", "FROM base\nRUN echo $(whoami) $PWD >/etc/built", client.BuildOptions{})
		b := s.createWith("tools", client.MachineOptions{Image: "tools"})
		b.want("cat /etc/built; whoami; sudo whoami; cat /etc/hostname", "root /\nsprite\nroot\ntools")
	})
}
