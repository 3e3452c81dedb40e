package cli

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// HostNodeCommands returns the commands under "roost node" that act on this host. Only a
// program that has the server sets it.
var HostNodeCommands = func() []*cobra.Command { return nil }

func nodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "node",
		Aliases:    []string{"nodes"},
		SuggestFor: []string{"cluster", "join"},
		Short:      "List, add, drain and remove the hosts of a cluster",
		Example: `  roost node token
  roost node list`,
	}
	asGroup(cmd)
	cmd.AddCommand(nodeListCommand(), nodeTokenCommand())
	cmd.AddCommand(HostNodeCommands()...)
	cmd.AddCommand(nodeDrainCommand(), nodeUndrainCommand(), nodeFailoverCommand(), nodeRemoveCommand())
	return cmd
}

func nodeListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the nodes, and how they are",
		Example: `  roost node list`,
		Args:    takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			nodes, err := c.Nodes(cmd.Context())
			if err != nil {
				return err
			}
			header := []string{"NAME", "ROLE", "REGION", "STATE", "FREE MEMORY", "BOUNDARIES", "MACHINES", "VERSION", "LAST SEEN"}
			return showList(cmd, nodes, "This server is a single host. A cluster starts with --database.", header, nodeRow)
		}),
	})
}

func nodeRow(n client.Node) []string {
	state, memory, seen := n.State, "-", "never"
	if n.Draining {
		state += ", draining"
	}
	if n.Leader {
		state += ", leader"
	}
	if n.State == client.NodeUp && len(n.Boundaries) > 0 {
		memory = formatSize(n.FreeMemoryBytes)
	}
	if !n.LastSeen.IsZero() {
		seen = formatAge(n.LastSeen)
	}
	return []string{
		n.Name, n.Role, cmp.Or(n.Region, "-"), state, memory, cmp.Or(strings.Join(n.Boundaries, ","), "-"),
		strconv.FormatInt(n.Machines, 10), cmp.Or(n.Version, "-"), seen,
	}
}

func nodeTokenCommand() *cobra.Command {
	var lifetime time.Duration
	cmd := withJSON(&cobra.Command{
		Use:        "token",
		SuggestFor: []string{"add", "create"},
		Short:      "Print the command that adds one host to the cluster",
		Example: `  roost node token
  roost node token --expires 10m --json`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if lifetime <= 0 {
				return usagef("--expires must be a time such as 10m; a join token always expires")
			}
			c, err := connect(cmd)
			if err != nil {
				return err
			}
			token, err := c.CreateJoinToken(cmd.Context(), lifetime)
			if err != nil {
				return err
			}
			remark(cmd, "Run this as root on the new host, before %s. It works once, and hands over the cluster's secrets.", formatTime(token.Expires))
			return showID(cmd, token, "roost node join "+token.Token)
		},
	})
	cmd.Flags().DurationVar(&lifetime, "expires", time.Hour, "how long the token lasts, up to 168h")
	return cmd
}

func nodeRemoveCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:        "remove NODE",
		Aliases:    []string{"rm"},
		SuggestFor: []string{"delete", "destroy", "leave"},
		Short:      "Take a node that has no machines or volumes out of the cluster",
		Example:    `  roost node remove w1`,
		Args:       takes("NODE"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.RemoveNode(cmd.Context(), args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				Name string `json:"name"`
			}{args[0]}, "Removed %s. Its host still has the cluster's secrets; to delete them, run there: roost uninstall", args[0])
		}),
	})
}
