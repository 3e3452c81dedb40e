package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func webhookCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "webhook",
		Aliases:    []string{"webhooks"},
		SuggestFor: []string{"hook"},
		Short:      "Have the organization's events posted to a URL",
		Example: `  roost webhook create alerts https://example.com/hooks/roost --type machine.crashed
  roost webhook test alerts`,
	}
	asGroup(cmd)
	cmd.AddCommand(webhookCreateCommand(), webhookListCommand(), webhookTestCommand(), webhookDeleteCommand())
	return cmd
}

func webhookCreateCommand() *cobra.Command {
	var options client.WebhookOptions
	cmd := withJSON(&cobra.Command{
		Use:   "create WEBHOOK URL",
		Short: "Make a webhook, and print the secret that signs its deliveries",
		Example: `  roost webhook create all https://example.com/hooks/roost
  roost webhook create alerts https://example.com/alerts --type machine.crashed,allowance`,
		Args: takes("WEBHOOK", "URL"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			options.URL = args[1]
			hook, err := c.CreateWebhook(cmd.Context(), args[0], options)
			if err != nil {
				return err
			}
			remark(cmd, "Created %s. Give its endpoint this secret, which is not shown again, and run: roost webhook test %[1]s", hook.Name)
			return showID(cmd, hook, hook.Secret)
		}),
	})
	cmd.Flags().StringSliceVar(&options.Types, "type", nil, "only these types of event, or those with these first words")
	return cmd
}

func webhookListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the webhooks, and how their deliveries go",
		Example: `  roost webhook list`,
		Args:    takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			hooks, err := c.Webhooks(cmd.Context())
			if err != nil {
				return err
			}
			header := []string{"NAME", "ENDPOINT", "TYPES", "DELIVERED", "BEHIND", "ABANDONED", "STATUS"}
			return showList(cmd, hooks, "No webhooks. Make one with: roost webhook create WEBHOOK URL", header, webhookRow)
		}),
	})
}

func webhookRow(hook client.Webhook) []string {
	status := "nothing sent yet"
	if hook.Failures > 0 {
		status = fmt.Sprintf("attempt %d failed %s: %s", hook.Failures, formatAge(hook.LastFailure), hook.LastError)
	} else if hook.Delivered > 0 {
		status = "delivered " + formatAge(hook.LastSuccess)
	}
	return []string{
		hook.Name, hook.Origin, cmp.Or(strings.Join(hook.Types, ","), "all"),
		strconv.FormatInt(hook.Delivered, 10), strconv.FormatInt(hook.Behind, 10), strconv.FormatInt(hook.Abandoned, 10), status,
	}
}

func webhookTestCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "test WEBHOOK",
		Short:   "Send a signed ping; if it arrives, retry at once what waits",
		Example: `  roost webhook test alerts`,
		Args:    takes("WEBHOOK"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			result, err := working("Sending a ping", func() (client.WebhookTest, error) { return c.TestWebhook(cmd.Context(), args[0]) })
			if err != nil {
				return err
			}
			if result.OK {
				return done(cmd, result, "The endpoint of %s answered %d.", args[0], result.Status)
			}
			return cmp.Or(done(cmd, result, "The ping to %s failed: %s.", args[0], result.Error), error(exitStatus(statusFailed)))
		}),
	})
}

func webhookDeleteCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:        "delete WEBHOOK",
		Aliases:    []string{"rm"},
		SuggestFor: []string{"remove", "destroy"},
		Short:      "Delete a webhook",
		Example:    `  roost webhook delete alerts`,
		Args:       takes("WEBHOOK"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.DeleteWebhook(cmd.Context(), args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				Name string `json:"name"`
			}{args[0]}, "Deleted %s.", args[0])
		}),
	})
}
