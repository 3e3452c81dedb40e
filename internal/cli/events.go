package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// streamFlags are those by which events reads the organization's stream.
var streamFlags = []string{"all", "follow", "after", "tail", "type"}

func eventsCommand() *cobra.Command {
	var options client.EventOptions
	var after int64
	var all bool
	cmd := withJSON(&cobra.Command{
		Use:   "events [NAME]",
		Short: "Show what happened to a machine, or in the organization",
		Long: `Show what happened to a machine, or in the organization.

With a NAME alone, or a selected machine, it shows what nobody asked for, such as
crashes. Otherwise it shows events of every type: those of NAME, or of all machines.`,
		Example: `  roost events web
  roost events --all
  roost events --follow --type machine.crashed,checkpoint
  roost events web --follow --after 1200 --json`,
		Args: mayTake("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			changed := cmd.Flags().Changed
			if changed("after") && changed("tail") {
				return usagef("--after and --tail both say where to begin; give one")
			} else if changed("after") {
				options.After = &after
			}
			stream := slices.ContainsFunc(streamFlags, changed)
			if len(args) > 0 {
				options.Machine = args[0]
			} else if !stream && overSSH(cmd) == nil {
				selected, err := findSelection()
				if err != nil {
					return err
				}
				options.Machine = selected.Machine
			}
			c, err := connect(cmd)
			switch {
			case err != nil:
				return err
			case options.Follow:
				if !changed("tail") {
					options.Tail = 0
				}
				return followEvents(cmd, c, options)
			case stream || options.Machine == "":
				return showEvents(cmd, c, options)
			}
			return showMishaps(cmd, c.Machine(options.Machine))
		},
	})
	flags := cmd.Flags()
	flags.BoolVar(&all, "all", false, "show events of every type, whatever machine is selected")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "show new events as they happen; with --json, one on each line")
	flags.Int64Var(&after, "after", 0, "begin after the event with this id; 0 for all that are kept")
	flags.IntVar(&options.Tail, "tail", 50, "begin with this many of the latest events; with --follow, none unless given")
	flags.StringSliceVar(&options.Types, "type", nil, "only these types, or those with these first words")
	return cmd
}

func showMishaps(cmd *cobra.Command, m *client.Machine) error {
	events, err := m.Events(cmd.Context())
	if err != nil {
		return err
	}
	return showList(cmd, events, "No events.", []string{"TIME", "TYPE", "MESSAGE"}, func(e client.Event) []string {
		return []string{formatTime(e.Time), e.Type, e.Message}
	})
}

func showEvents(cmd *cobra.Command, c *client.Client, options client.EventOptions) error {
	events := []client.OrgEvent{}
	for e, err := range c.Events(cmd.Context(), options) {
		if err != nil {
			return err
		}
		events = append(events, e)
	}
	return showList(cmd, events, "No events.", []string{"ID", "TIME", "TYPE", "MACHINE", "MESSAGE"}, func(e client.OrgEvent) []string {
		return []string{strconv.FormatInt(e.ID, 10), formatTime(e.Time), e.Type, cmp.Or(e.Machine, "-"), e.Message}
	})
}

func followEvents(cmd *cobra.Command, c *client.Client, options client.EventOptions) error {
	asJSON := wantsJSON(cmd)
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	for e, err := range c.Events(cmd.Context(), options) {
		if err == nil && asJSON {
			err = encoder.Encode(e)
		} else if err == nil {
			line := fmt.Sprintf("%-6d %s  %-19s  %-12s  %s", e.ID, formatTime(e.Time), e.Type, cmp.Or(e.Machine, "-"), e.Message)
			_, err = fmt.Fprintln(cmd.OutOrStdout(), plain(line))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
