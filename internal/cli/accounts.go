package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// accountCommand completes a command whose arguments name no machine.
func accountCommand(cmd *cobra.Command, run func(cmd *cobra.Command, c *client.Client, args []string) error) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = onServer(run)
	return withJSON(cmd)
}

func orgCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "org",
		Aliases: []string{"orgs", "organization"},
		Short:   "Manage the server's organizations",
		Long: `Manage the server's organizations. Each has machines, members and tokens of its own.

The operator acts in one by giving any command --org, or with ROOST_ORG.`,
		Example: `  roost org create acme
  roost --org acme member add dev@example.com --role admin
  roost --org acme list`,
	}
	asGroup(cmd)
	cmd.AddCommand(
		accountCommand(&cobra.Command{
			Use:     "create ORG",
			Short:   "Create an empty organization",
			Example: `  roost org create acme`,
			Args:    takes("ORG"),
		}, func(cmd *cobra.Command, c *client.Client, args []string) error {
			org, err := c.CreateOrganization(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return done(cmd, org, "Created organization %s. To give it an admin: roost --org %[1]s member add EMAIL --role admin", org.Name)
		}),
		accountCommand(&cobra.Command{
			Use:     "list",
			Aliases: []string{"ls"},
			Short:   "List the organizations in which this token can act",
			Example: `  roost org list`,
			Args:    takes(),
		}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
			orgs, err := c.Organizations(cmd.Context())
			if err != nil {
				return err
			}
			return showList(cmd, orgs, "No organizations.", []string{"NAME", "CREATED"}, func(o client.Organization) []string {
				if o.Created.IsZero() {
					return []string{o.Name, "-"}
				}
				return []string{o.Name, formatAge(o.Created)}
			})
		}),
		orgDeleteCommand(),
	)
	return cmd
}

func orgDeleteCommand() *cobra.Command {
	var force bool
	cmd := accountCommand(&cobra.Command{
		Use:     "delete ORG",
		Aliases: []string{"rm"},
		Short:   "Delete an organization that has no machine, volume or image",
		Long: `Delete an organization that has no machine, volume or image. Its members, tokens,
connectors, settings, usage and audit log go with it, so it asks first.`,
		Example: `  roost --org acme audit --limit 0 --csv > audit.csv
  roost --org acme usage --since 400d --every month --csv > usage.csv
  roost org delete acme`,
		Args: takes("ORG"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		const lost = "with its members, tokens, connectors, usage and audit log"
		switch name := plain(args[0]); {
		case force:
		case !isTerminal(os.Stdin):
			return fmt.Errorf("there is no terminal to ask on; to delete %s %s, add --force (--help shows how to export its records)", name, lost)
		case !agrees(cmd, "Delete organization %s, %s?", name, lost):
			return errors.New("nothing was deleted; to see how to export its records, run: roost org delete --help")
		}
		if err := c.DeleteOrganization(cmd.Context(), args[0]); err != nil {
			return err
		}
		return done(cmd, struct {
			Deleted string `json:"deleted"`
		}{args[0]}, "Deleted organization %s.", args[0])
	})
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask first")
	return cmd
}

func memberCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "member",
		Aliases: []string{"members"},
		Short:   "Manage the organization's members and their roles",
		Long: `Manage the organization's members and their roles.

A viewer sees machines from outside, a member works in them, and an admin also
manages members, connectors, webhooks and defaults.`,
		Example: `  roost member add dev@example.com
  roost member set dev@example.com viewer
  roost member remove dev@example.com`,
	}
	asGroup(cmd)
	cmd.AddCommand(memberAddCommand(),
		accountCommand(&cobra.Command{
			Use:     "list",
			Aliases: []string{"ls"},
			Short:   "List the members",
			Example: `  roost member list`,
			Args:    takes(),
		}, func(cmd *cobra.Command, c *client.Client, _ []string) error {
			members, err := c.Members(cmd.Context())
			if err != nil {
				return err
			}
			return showList(cmd, members, "No members. To add one: roost member add EMAIL", []string{"EMAIL", "ROLE", "ADDED"}, func(m client.Member) []string {
				return []string{m.Email, string(m.Role), formatAge(m.Added)}
			})
		}),
		accountCommand(&cobra.Command{
			Use:     "set EMAIL ROLE",
			Short:   "Change a member's role to admin, member or viewer",
			Long:    "Change a member's role to admin, member or viewer. Their tokens follow, and a lower role ends their open connections.",
			Example: `  roost member set dev@example.com admin`,
			Args:    takes("EMAIL", "ROLE"),
		}, func(cmd *cobra.Command, c *client.Client, args []string) error {
			m, err := c.SetRole(cmd.Context(), args[0], client.Role(args[1]))
			if err != nil {
				return err
			}
			return done(cmd, m, "%s has the role %s.", m.Email, m.Role)
		}),
		accountCommand(&cobra.Command{
			Use:     "remove EMAIL",
			Aliases: []string{"rm"},
			Short:   "End a membership, with its tokens and open connections",
			Long:    "End a membership, with its tokens, share links and open connections. The member's machines stay.",
			Example: `  roost member remove dev@example.com`,
			Args:    takes("EMAIL"),
		}, func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.RemoveMember(cmd.Context(), args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				Removed string `json:"removed"`
			}{args[0]}, "Removed %s, and revoked their tokens. Their machines stay.", args[0])
		}),
	)
	return cmd
}

func memberAddCommand() *cobra.Command {
	var role string
	cmd := accountCommand(&cobra.Command{
		Use:   "add EMAIL",
		Short: "Add a member",
		Example: `  roost member add dev@example.com
  roost member add ops@example.com --role admin`,
		Args: takes("EMAIL"),
	}, func(cmd *cobra.Command, c *client.Client, args []string) error {
		m, err := c.AddMember(cmd.Context(), args[0], client.Role(role))
		if err != nil {
			return err
		}
		return done(cmd, m, "Added %s with the role %s. They can run roost login, or you can make them a token: roost token create laptop --user %[1]s", m.Email, m.Role)
	})
	cmd.Flags().StringVar(&role, "role", string(client.RoleMember), "the `role`: admin, member or viewer")
	return cmd
}
