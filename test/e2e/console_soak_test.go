//go:build soak

package e2e

import (
	"context"
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
)

func TestSoakConsoleListsAThousandMachines(t *testing.T) {
	on(t, "gvisor", func(t *testing.T, s *site) {
		making, ctx := errgroup.WithContext(t.Context())
		making.SetLimit(3)
		for i := range 1000 {
			making.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, patience)
				defer cancel()
				options := client.MachineOptions{MemoryBytes: 256 << 20, DiskBytes: 1 << 30, Labels: []string{fmt.Sprint("team-", i%10)}}
				m, err := s.Client.CreateMachine(ctx, fmt.Sprintf("m%03d", i), options)
				if err == nil {
					_, err = s.Client.Machine(m.Name).Hibernate(ctx)
				}
				return err
			})
		}
		must(t, making.Wait())

		c := s.openConsole(s.Token)
		c.sees("1–25 of 1,000", "Hibernated 1,000", "m024")
		c.look("machines-thousand")
		c.click("Next")
		c.sees("26–50 of 1,000", "m049")
		c.do(chromedp.Reload())
		c.sees("26–50 of 1,000")
		c.fill("q", "team-7 m9")
		c.sees("1–10 of 10", "m997")
		s.box("m997").do(s.box("m997").Wake, client.Running)
		c.sees("Running 1", "Hibernated 9")
		c.click("m907")
		c.sees("Notable events")

		machines, err := s.Client.ListMachines(s.ctx(), client.ListOptions{})
		must(t, err)
		for _, m := range machines {
			if (m.State == client.Hibernated) == (m.Name == "m997") {
				t.Errorf("%s is %s", m.Name, m.State)
			}
		}
	})
}
