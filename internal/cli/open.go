package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func openCommand() *cobra.Command {
	var noBrowser bool
	cmd := &cobra.Command{
		Use:   "open [NAME]",
		Short: "Open the web console, or a machine's page in it",
		Long: `Print a link that signs a browser in to the web console, and open it if this is a
terminal on a computer with a browser. With NAME, it leads to that machine's page.

The link works once, for ten minutes, and gives all that your token may do, so keep
it to yourself. To let someone else in, see: roost shell-link`,
		Example: `  roost open
  roost open web
  roost open --no-browser`,
		Args: mayTake("NAME"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			link, err := c.CreateSignInLink(cmd.Context(), client.SignInLinkOptions{Machine: append(args, "")[0]})
			if err != nil {
				return err
			}
			if err := showID(cmd, link, link.Link); err != nil {
				return err
			}
			if out, isFile := cmd.OutOrStdout().(*os.File); !noBrowser && !wantsJSON(cmd) && isFile && isTerminal(out) && openBrowser(link.Link) {
				remark(cmd, "Opening it in your browser. It works once, until %s.", formatTime(link.Expires))
			} else {
				remark(cmd, "Open it in a browser. It works once, until %s.", formatTime(link.Expires))
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&noBrowser, "no-browser", false, "print the link, and do not open it")
	return withJSON(cmd)
}
