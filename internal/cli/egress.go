package cli

import (
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func egressCommand() *cobra.Command {
	var refused bool
	cmd := &cobra.Command{
		Use:   "egress NAME",
		Short: "Show what a machine has reached and what it was refused, without waking it",
		Example: `  roost egress web
  roost egress web --refused --json | jq -r '.records[].host'`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			report, err := m.Egress(cmd.Context())
			if err != nil {
				return err
			}
			none := m.Name() + " has reached nothing, and been refused nothing."
			if refused {
				none = m.Name() + " has been refused nothing."
				report.Records = slices.DeleteFunc(report.Records, func(r client.EgressRecord) bool { return r.Reason == "" })
			}
			return show(cmd, report, func(io.Writer) error {
				header := []string{"HOST", "PORT", "COUNT", "SENT", "RECEIVED", "FIRST", "LAST", "OUTCOME"}
				err := showList(cmd, report.Records, none, header, egressRow)
				if report.Dropped > 0 {
					notef(cmd, "Older records that have made room for these: %d", report.Dropped)
				}
				return err
			})
		}),
	}
	cmd.Flags().BoolVar(&refused, "refused", false, "show only what was refused")
	return withJSON(cmd)
}

func egressRow(r client.EgressRecord) []string {
	port, sent, received, outcome := r.Protocol, "-", "-", r.Outcome+": "+r.Message
	if r.Port != 0 {
		port = strconv.Itoa(r.Port) + "/" + r.Protocol
	}
	if r.Reason == "" {
		sent, received, outcome = formatSize(r.Sent), formatSize(r.Received), r.Outcome
	}
	return []string{r.Host, port, formatCount(r.Count), sent, received, formatAge(r.First), formatAge(r.Last), outcome}
}
