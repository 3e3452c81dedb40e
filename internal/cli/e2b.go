package cli

import (
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

func e2bCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "e2b", Short: "Use E2B's SDKs with this server", Example: `  eval "$(roost e2b env)"`}
	asGroup(cmd)
	cmd.AddCommand(withJSON(&cobra.Command{
		Use:   "env",
		Short: "Print the variables that point E2B's SDKs at this server",
		Long: `Print the variables that point E2B's SDKs at this server, as a shell's exports.

E2B_API_KEY is your token in another form, and as secret. For a program, make one that is limited.`,
		Example: `  eval "$(roost e2b env)"
  ROOST_TOKEN=$(roost token create agent --prefix agent-) roost e2b env >> .env`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return printE2BEnv(cmd) },
	}))
	return cmd
}

func printE2BEnv(cmd *cobra.Command) error {
	endpoint, err := config.Client(cmd.Flags())
	if err != nil {
		return err
	}
	c, err := client.New(endpoint.URL, endpoint.Token)
	if err != nil {
		return err
	}
	token, err := c.WhoAmI(cmd.Context())
	if err != nil {
		return err
	}
	if endpoint.Org != "" && !strings.EqualFold(endpoint.Org, token.Org) {
		return fmt.Errorf("an API key acts in its token's own organization, which is %s and not %s; use a token from: roost token create NAME --org %[2]s", token.Org, endpoint.Org)
	}
	variables := map[string]string{
		"E2B_API_KEY": "e2b_" + hex.EncodeToString([]byte(endpoint.Token)),
		"E2B_API_URL": c.URL(), "E2B_SANDBOX_URL": c.URL(), "E2B_VOLUME_API_URL": c.URL(),
	}
	return show(cmd, variables, func(w io.Writer) error {
		for _, name := range slices.Sorted(maps.Keys(variables)) {
			if _, err := fmt.Fprintf(w, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`)); err != nil {
				return err
			}
		}
		return nil
	})
}

// sandboxFate says what becomes of a sandbox that is left alone. It is empty for nil.
func sandboxFate(s *client.SandboxInfo) string {
	switch {
	case s == nil:
		return ""
	case s.Paused && s.AutoResume:
		return "paused until used"
	case s.Paused:
		return "paused"
	}
	left := formatSpan(time.Until(s.Deadline))
	if s.OnTimeout == client.PauseOnTimeout {
		return "pauses in " + left
	}
	return "killed in " + left
}

func describeSandbox(s *client.SandboxInfo) string {
	if s == nil {
		return ""
	}
	text := fmt.Sprintf("%s, from %s, %s", s.ID, s.Template, sandboxFate(s))
	if !s.Paused {
		text += " (" + formatTime(s.Deadline) + ")"
	}
	return text
}
