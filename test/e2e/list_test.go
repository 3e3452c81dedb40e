package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/roostvm/roost/client"
)

func TestAListIsSearchedAndCounted(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		s.createWith("api", client.MachineOptions{Labels: []string{"Prod"}}).hibernate()
		s.createWith("web", client.MachineOptions{Labels: []string{"Prod", "eu"}}).pause()
		check := func() {
			t.Helper()
			for want, options := range map[string]client.MachinePageOptions{
				"api web map[]":                  {},
				"web map[hibernated:1 paused:1]": {Search: "prod BASE", State: client.Paused, Count: true},
				"web map[paused:1]":              {Labels: &[]string{"eu", "Prod"}, Count: true},
				"web map[]":                      {Skip: 1},
				"map[]":                          {Search: "nothing", Count: true},
			} {
				page, err := s.Client.ListMachinePage(s.ctx(), options)
				must(t, err)
				got := ""
				for _, m := range page.Machines {
					got += m.Name + " "
				}
				if got += fmt.Sprint(page.Matching); got != want {
					t.Errorf("%+v: got %q, want %q", options, got, want)
				}
			}
		}
		check()
		s.Restart()
		check()
		for _, options := range []client.MachinePageOptions{{State: "asleep"}, {Skip: -1}, {Search: strings.Repeat("x", 257)}} {
			if _, err := s.Client.ListMachinePage(s.ctx(), options); !errors.Is(err, client.ErrInvalid) {
				t.Errorf("%+v: got %v", options, err)
			}
		}
	})
}
