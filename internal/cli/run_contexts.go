package cli

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func codeContextCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "code-context",
		Short: "Keep separate sets of variables for roost run",
		Example: `  id=$(roost code-context create lab --language python)
  roost run lab --context $id 'x = 1'
  roost code-context restart lab $id`,
	}
	asGroup(cmd)
	cmd.AddCommand(createCodeContextCommand(), listCodeContextsCommand(),
		changeCodeContextCommand("restart", "End what a context runs, and clear its variables", "Restarted", func(cmd *cobra.Command, m *client.Machine, id string) error {
			return m.RestartCodeContext(cmd.Context(), id)
		}),
		changeCodeContextCommand("delete", "End a context", "Deleted", func(cmd *cobra.Command, m *client.Machine, id string) error {
			return m.DeleteCodeContext(cmd.Context(), id)
		}))
	return cmd
}

func createCodeContextCommand() *cobra.Command {
	var options client.CodeContextOptions
	cmd := withJSON(&cobra.Command{
		Use:     "create NAME",
		Short:   "Make a context, and print its id",
		Example: "  roost code-context create lab --language bash --dir /tmp",
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			made, err := m.CreateCodeContext(cmd.Context(), options)
			if err != nil {
				return err
			}
			return showID(cmd, made, made.ID)
		}),
	})
	cmd.Flags().StringVarP(&options.Language, "language", "l", "", "its `language`: python (the default), javascript, typescript or bash")
	cmd.Flags().StringVar(&options.Dir, "dir", "", "its working `directory` (default that of commands)")
	return cmd
}

func listCodeContextsCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list NAME",
		Aliases: []string{"ls"},
		Short:   "List a machine's contexts",
		Example: "  roost code-context list lab",
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			contexts, err := m.CodeContexts(cmd.Context())
			if err != nil {
				return err
			}
			return showList(cmd, contexts, "No contexts. roost run makes the first.", []string{"ID", "LANGUAGE", "DIRECTORY"},
				func(c client.CodeContext) []string { return []string{c.ID, c.Language, c.Dir} })
		}),
	})
}

func changeCodeContextCommand(verb, short, past string, change func(*cobra.Command, *client.Machine, string) error) *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     verb + " NAME CONTEXT",
		Short:   short,
		Example: "  roost code-context " + verb + " lab $id",
		Args:    takes("NAME", "CONTEXT"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			if err := change(cmd, m, args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				ID string `json:"id"`
			}{args[0]}, "%s the context %s.", past, args[0])
		}),
	})
}
