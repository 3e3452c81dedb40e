package cli

import (
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func shellLinkCommand() *cobra.Command {
	group := &cobra.Command{
		Use:   "shell-link",
		Short: "Give someone a temporary shell in a machine, by a link",
		Example: `  roost shell-link create web --expires 30m
  roost shell-link list web
  roost shell-link revoke web all`,
	}
	asGroup(group)
	group.AddCommand(withJSON(createShellLinkCommand()), withJSON(&cobra.Command{
		Use:     "list NAME",
		Aliases: []string{"ls"},
		Short:   "List a machine's shell links that are in force",
		Example: "  roost shell-link list web",
		Args:    takes("NAME"),
		RunE:    onMachine(listShellLinks),
	}), withJSON(&cobra.Command{
		Use:     "revoke NAME ID",
		Short:   "End a shell link, or with the id \"all\" each of them, and hang up its shells",
		Example: "  roost shell-link revoke web 4kq7mzpa\n  roost shell-link revoke web all",
		Args:    takes("NAME", "ID"),
		RunE:    onMachine(revokeShellLinks),
	}))
	return group
}

func createShellLinkCommand() *cobra.Command {
	var lifetime lifetimeFlag
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Print a link that opens shells in a machine, in a browser",
		Long: `Print a link that opens shells in a machine, in a browser, with no account.

Whoever has it can do in that machine all that you can, and what they change stays.
It ends when it expires, when you revoke it, or when your token ends.`,
		Example: "  roost shell-link create web\n  roost shell-link create web --expires 30m",
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			link, err := m.CreateShellLink(cmd.Context(), client.ShellLinkOptions{Duration: time.Duration(lifetime.durationFlag)})
			if err != nil {
				return err
			}
			err = showID(cmd, link, link.Link)
			remark(cmd, "It works until %s. To end it sooner: roost shell-link revoke %s %s", formatTime(link.Expires), m.Name(), link.ID)
			if u, _ := url.Parse(link.Link); err == nil && u != nil && u.Hostname() == "localhost" {
				remark(cmd, "Other computers cannot reach localhost. For a link that they can, give the server a domain.")
			}
			return err
		}),
	}
	cmd.Flags().Var(&lifetime, "expires", "how long it works, up to 7d (default 1h)")
	return cmd
}

func listShellLinks(cmd *cobra.Command, m *client.Machine, _ []string) error {
	links, err := m.ShellLinks(cmd.Context())
	if err != nil {
		return err
	}
	none := "No shell links. To make one: roost shell-link create " + m.Name()
	return showList(cmd, links, none, []string{"ID", "CREATED BY", "CREATED", "EXPIRES"}, func(l client.ShellLink) []string {
		return []string{l.ID, l.Creator, formatTime(l.Created), formatTime(l.Expires)}
	})
}

func revokeShellLinks(cmd *cobra.Command, m *client.Machine, args []string) error {
	which := args[0]
	if strings.Contains(which, "#") { // it would take the secret to the audit log
		return usagef("give the link's id, and not the link; to see the ids: roost shell-link list %s", m.Name())
	}
	return revokeLinks(cmd, which, m.Name()+" has no shell links.", m.ShellLinks, func(l client.ShellLink) string { return l.ID }, m.RevokeShellLink)
}
