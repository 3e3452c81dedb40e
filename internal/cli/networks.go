package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func networkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "network",
		Aliases: []string{"networks"},
		Short:   "Let machines reach each other by name",
		Long: `Let machines reach each other by name.

Machines on one private network reach each other's TCP ports as NAME or as
NAME.roost.internal, and a connection wakes the machine that it leads to.`,
		Example: `  roost network create backend
  roost create db --network backend
  roost network join web backend
  roost exec web -- curl http://db:8080`,
	}
	asGroup(cmd)
	cmd.AddCommand(networkCreateCommand(), networkListCommand(), networkJoinCommand(), networkLeaveCommand(), networkDeleteCommand())
	return cmd
}

func addNetworkFlag(cmd *cobra.Command, networks *[]string) {
	cmd.Flags().StringSliceVar(networks, "network", nil, "a private `network` to join; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("network", suggestNetworks) // the flag exists
}

func networkCreateCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "create NETWORK",
		Short: "Create a private network",
		Long: `Create a private network.

A name has lowercase letters, digits and single hyphens, and starts with a letter.`,
		Example:           `  roost network create backend`,
		Args:              takes("NETWORK"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			n, err := c.CreateNetwork(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return done(cmd, n, "Created network %s. To put a machine on it: roost network join NAME %[1]s", n.Name)
		}),
	})
}

func networkListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the private networks and their machines",
		Example: `  roost network list
  roost network list --json | jq '.[].members'`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			networks, err := c.Networks(cmd.Context())
			if err != nil {
				return err
			}
			header := []string{"NAME", "MACHINES", "CREATED"}
			return showList(cmd, networks, "No networks. To make one: roost network create NETWORK", header, func(n client.Network) []string {
				return []string{n.Name, networkMachines(n), formatAge(n.Created)}
			})
		}),
	})
}

func networkMachines(n client.Network) string {
	if len(n.Members) == 0 {
		return "-"
	}
	names := make([]string, len(n.Members))
	for i, m := range n.Members {
		names[i] = m.Machine
	}
	return strings.Join(names, ",")
}

func networkJoinCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "join NAME NETWORK",
		Short:             "Put a machine on a private network",
		Example:           `  roost network join web backend`,
		Args:              takes("NAME", "NETWORK"),
		ValidArgsFunction: afterMachine(suggestNetworks),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			info, err := m.JoinNetwork(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return done(cmd, info, "%s is on %s, whose machines reach it as %[1]s or %[1]s.roost.internal.", info.Name, args[0])
		}),
	})
}

func networkLeaveCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "leave NAME NETWORK",
		Short:             "Take a machine off a private network, and cut its connections there",
		Example:           `  roost network leave web backend`,
		Args:              takes("NAME", "NETWORK"),
		ValidArgsFunction: afterMachine(suggestNetworks),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			info, err := m.LeaveNetwork(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return done(cmd, info, "%s is off %s.", info.Name, args[0])
		}),
	})
}

func networkDeleteCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "delete NETWORK",
		Aliases: []string{"rm"},
		Short:   "Delete a private network that no machine is on",
		Example: `  roost network delete backend`,
		Args:    takes("NETWORK"),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return suggestNetworks(cmd, args, typed)
		},
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.DeleteNetwork(cmd.Context(), args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				Deleted string `json:"deleted"`
			}{args[0]}, "Deleted network %s.", args[0])
		}),
	})
}

// suggestNetworks takes any failure to mean no suggestions.
func suggestNetworks(cmd *cobra.Command, _ []string, typed string) (found []string, _ cobra.ShellCompDirective) {
	if c, err := connect(cmd); err == nil {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		networks, _ := c.Networks(ctx)
		for _, n := range networks {
			if strings.HasPrefix(n.Name, typed) && safeWord(n.Name) {
				found = append(found, n.Name)
			}
		}
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}
