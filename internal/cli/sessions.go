package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// commandWidth is the most characters of a command line that a table shows.
const commandWidth = 60

func sessionsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:        "sessions NAME",
		SuggestFor: []string{"ps"},
		Short:      "List the commands that run in a machine",
		Example: `  roost sessions web
  roost sessions web --all`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			sessions, err := m.Sessions(cmd.Context())
			if err != nil {
				return err
			}
			if !all {
				sessions = slices.DeleteFunc(sessions, func(s client.Session) bool { return s.ExitCode != nil })
			}
			header := []string{"ID", "STATE", "TTY", "STARTED", "COMMAND"}
			return showList(cmd, sessions, "No commands are running.", header, sessionRow)
		}),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "include ended commands whose output is still kept")
	return withJSON(cmd)
}

func sessionRow(s client.Session) []string {
	state, tty := "detached", "no"
	switch {
	case s.ExitCode != nil:
		state = fmt.Sprintf("exited %d", *s.ExitCode)
	case s.Attached > 0:
		state = "attached"
	}
	if s.TTY {
		tty = "yes"
	}
	return []string{s.ID, state, tty, formatAge(s.Created), shortCommand(s.Args)}
}

func shortCommand(argv []string) string {
	line := []rune(strings.Join(argv, " "))
	if len(line) > commandWidth {
		line = append(line[:commandWidth-1], '…')
	}
	return string(line)
}

func attachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach NAME ID",
		Short: "Follow a command that was started earlier",
		Long: `Replay the output that the machine has kept of a command, follow it, and exit with
its status.

Ctrl-C goes to the command. Ctrl-\ detaches and leaves it running.`,
		Example: `  roost sessions web
  roost attach web 3`,
		Annotations: map[string]string{relaysStatus: "true"},
		Args:        takes("NAME", "ID"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			return follow(cmd, m, m.Attach(cmd.Context(), args[0]))
		}),
	}
}

func killCommand() *cobra.Command {
	var options client.KillOptions
	cmd := &cobra.Command{
		Use:   "kill NAME ID",
		Short: "End a command and its descendants",
		Example: `  roost kill web 3
  roost kill web 3 --signal INT --grace 1m`,
		Args: takes("NAME", "ID"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			result, err := working("Waiting for the command to end", func() (client.KillResult, error) {
				return m.Kill(cmd.Context(), args[0], options)
			})
			if err != nil {
				return err
			}
			if result.Forced {
				return done(cmd, result, "Session %s needed SIGKILL, and ended with status %d.", args[0], result.ExitCode)
			}
			return done(cmd, result, "Session %s ended with status %d.", args[0], result.ExitCode)
		}),
	}
	options.Grace = 10 * time.Second
	cmd.Flags().StringVarP(&options.Signal, "signal", "s", "TERM", "the `signal` to send first")
	cmd.Flags().Var((*durationFlag)(&options.Grace), "grace", "how long to wait before SIGKILL")
	return withJSON(cmd)
}
