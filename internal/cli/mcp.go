package cli

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/cli/mcpbridge"
	"github.com/roostvm/roost/internal/config"
)

func mcpCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "mcp",
		Short: "Serve the server's MCP tools on standard input and output",
		Long: `Serve the server's MCP tools on standard input and output, for a client that starts a program.
An agent can do all that the token can, so give it one that is limited.`,
		Example: `  claude mcp add roost -- roost mcp
  ROOST_URL=https://roost.example.com ROOST_TOKEN=... roost mcp`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return serveMCP(cmd) },
	}
}

// serveMCP stays when the server is away, so that its client can show why, and can go
// on once that is mended.
func serveMCP(cmd *cobra.Command) error {
	var settings sync.Mutex // flags are not safe for concurrent use
	bridge := &mcpbridge.Bridge{
		Patience: client.DefaultReconnectTimeout, Log: cmd.ErrOrStderr(),
		Find: func() (mcpbridge.Server, error) {
			settings.Lock()
			defer settings.Unlock()
			e, err := config.Client(cmd.Flags())
			if err != nil {
				return mcpbridge.Server{}, err
			}
			c, err := client.New(e.URL, e.Token)
			if err != nil {
				return mcpbridge.Server{}, err
			}
			return mcpbridge.Server{URL: c.URL(), Token: e.Token, Org: e.Org}, nil
		},
		Explain: func(err error) string {
			settings.Lock()
			defer settings.Unlock()
			text := plainLines(err.Error())
			if hint := hintFor(cmd, err); hint != "" {
				text += ". " + hint
			}
			return text
		},
	}
	if isTerminal(os.Stdin) {
		fmt.Fprintln(cmd.ErrOrStderr(), "roost mcp is for an MCP client to start, and now waits for JSON-RPC. See: roost mcp --help")
	}
	if err := bridge.Run(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout()); err != nil || bridge.Reached() {
		return err
	}
	// The status says whether the server can be used.
	c, err := connect(cmd)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), client.DefaultReconnectTimeout)
	defer cancel()
	_, err = c.WhoAmI(ctx)
	return err
}
