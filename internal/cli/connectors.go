package cli

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func connectorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "connector",
		Aliases: []string{"connectors"},
		Short:   "Manage credentials that machines use and never see",
		Long:    "Manage credentials that machines use and never see. The server adds one to each request that its policy allows.",
		Example: `  roost connector create github --label ci --allow '/acme/*' --allow '/repos/acme/*'
  roost connector create anthropic --all < key.txt`,
	}
	asGroup(cmd)
	cmd.AddCommand(connectorCreateCommand(), connectorListCommand(), connectorInfoCommand(), connectorUpdateCommand(),
		connectorAuthorizeCommand(), connectorDeleteCommand())
	return cmd
}

// onConnector makes the body of a command whose argument names a connector.
func onConnector(run func(cmd *cobra.Command, c *client.Client, found client.Connector) error) func(*cobra.Command, []string) error {
	return onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
		found, err := c.Connector(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return run(cmd, c, found)
	})
}

func connectorListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the connectors",
		Example: `  roost connector list`,
		Args:    takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			all, err := c.Connectors(cmd.Context())
			if err != nil {
				return err
			}
			header := []string{"NAME", "PROVIDER", "HOSTS", "MACHINES", "STATUS", "CREATED"}
			return showList(cmd, all, "No connectors. To make one: roost connector create github --all", header, func(c client.Connector) []string {
				return []string{c.Name, c.Provider, strings.Join(c.Hosts, ","), admittedMachines(c.Policy), c.Status, formatAge(c.Created)}
			})
		}),
	})
}

func admittedMachines(p client.ConnectorPolicy) string {
	var needs []string
	if p.NamePrefix != "" {
		needs = append(needs, p.NamePrefix+"*")
	}
	for _, label := range p.Labels {
		needs = append(needs, "label "+label)
	}
	if p.AllowAll {
		return "all"
	}
	return cmp.Or(strings.Join(needs, " and "), "none")
}

func credentialPlace(a client.ConnectorAuth) string {
	switch a.Method {
	case "basic":
		if a.User == "" {
			return "Basic, as the user"
		}
		return "Basic, as the password of " + a.User
	case "query_param":
		return "?" + a.Parameter + "=SECRET"
	case "url_path":
		return "in the path"
	}
	return strings.TrimSpace(a.Header+": "+a.Prefix) + " SECRET"
}

func connectorInfoCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "info CONNECTOR",
		Short:             "Describe a connector, without its secret",
		Example:           `  roost connector info github`,
		Args:              takes("CONNECTOR"),
		ValidArgsFunction: completeConnector,
		RunE: onConnector(func(cmd *cobra.Command, _ *client.Client, c client.Connector) error {
			var rows [][]string
			add := func(title string, values ...string) {
				if value := strings.Join(values, ", "); value != "" {
					rows = append(rows, []string{title, value})
				}
			}
			add("Name:", c.Name)
			add("Description:", c.Description)
			add("Provider:", c.Provider)
			add("Status:", c.Status)
			add("Base URL:", c.BaseURL)
			add("Hosts:", c.Hosts...)
			add("Credential:", credentialPlace(c.ConnectorAuth))
			if c.OAuth != nil {
				add("OAuth client:", c.OAuth.ClientID)
				add("Scopes:", c.OAuth.Scopes...)
			}
			add("Machines:", admittedMachines(c.Policy))
			add("Methods:", c.Policy.Methods...)
			add("Allowed:", c.Policy.Allowed...)
			add("Blocked:", c.Policy.Blocked...)
			add("Variables:", c.Env...)
			add("Placeholder:", c.Placeholder)
			add("Gateway:", c.GatewayURL)
			add("Created:", formatTime(c.Created))
			add("ID:", c.ID)
			return show(cmd, c, func(w io.Writer) error { return writeTable(w, rows) })
		}),
	})
}

func connectorDeleteCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "delete CONNECTOR",
		Aliases: []string{"rm"},
		Short:   "Delete a connector with its secret, and cut its requests",
		Long: `Delete a connector with its secret, and cut its requests.

On a terminal it asks first. The secret stays valid at its provider.`,
		Example:           `  roost connector delete github`,
		Args:              takes("CONNECTOR"),
		ValidArgsFunction: completeConnector,
		RunE: onConnector(func(cmd *cobra.Command, c *client.Client, found client.Connector) error {
			if !force && isTerminal(os.Stdin) && !agrees(cmd, "Delete connector %s, with its secret?", plain(found.Name)) {
				return errors.New("nothing was deleted")
			}
			if err := c.DeleteConnector(cmd.Context(), found.ID); err != nil {
				return err
			}
			return done(cmd, struct {
				Deleted string `json:"deleted"`
			}{found.Name}, "Deleted connector %s.", found.Name)
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask first")
	return withJSON(cmd)
}

func completeConnector(cmd *cobra.Command, args []string, typed string) (found []string, _ cobra.ShellCompDirective) {
	c, err := connect(cmd)
	if err != nil || len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	all, _ := c.Connectors(ctx) // any failure means no suggestions
	for _, each := range all {
		if strings.HasPrefix(each.Name, typed) && safeWord(each.Name) {
			found = append(found, cobra.CompletionWithDesc(each.Name, plain(each.BaseURL)))
		}
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}
