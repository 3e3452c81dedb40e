//go:build slow

package e2e

import (
	"testing"

	"github.com/roostvm/roost/client"
)

func TestSlowBuildOnATemplate(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.importBusybox()
		source := s.createWith("source", client.MachineOptions{Image: "busybox"})
		source.sh("echo saved >/note")
		must(t, source.CreateService(s.ctx(), "clock", client.ServiceDefinition{Cmd: "sleep", Args: []string{"1000"}}, client.ServiceWatch{}))
		_, err := source.SaveImage(s.ctx(), "prepared", client.SaveOptions{Memory: true})
		must(t, err)
		s.build("more", "FROM prepared\nRUN ! pidof sleep && echo built >>/note", client.BuildOptions{})
		more := s.createWith("more", client.MachineOptions{Image: "more"})
		more.want("cat /note", "saved\nbuilt")
		await(t, "the template's service", func() bool { return more.shell("pidof sleep").Run() == nil })
	})
}
