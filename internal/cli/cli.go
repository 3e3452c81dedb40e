// Package cli holds the commands of roost that talk to a server. They parse, call
// the client package and print, and they build for Linux, macOS and Windows.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

// Exit statuses of roost's own. A command that passes on another program's status
// uses statusRoostFailed for both failures, which few programs do.
const (
	statusFailed      = 1
	statusUsage       = 2
	statusRoostFailed = 125
)

// relaysStatus annotates the commands that exit with another program's status.
const relaysStatus = "relays-status"

// Options is what the program adds to the commands of this package.
type Options struct {
	Version string
	// Host holds the commands that act on this host, such as serve.
	Host []*cobra.Command
}

// Main runs the command in os.Args, prints its error, and returns the exit status.
func Main(options Options) int {
	root := newRoot(options)
	cmd, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	return report(os.Stderr, cmd, err)
}

func newRoot(options Options) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "roost",
		Short: "Persistent Linux machines that sleep, rewind and fork",
		Example: `  roost create web
  roost exec web -- uname -a
  roost checkpoint create web --comment "before the upgrade"
  roost fork web try-a try-b`,
		Version:       options.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	asGroup(root)
	config.AddClientFlags(root.PersistentFlags())
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })

	addGroup(root, "Machines", createCommand(), listCommand(), infoCommand(), statsCommand(), eventsCommand(), useCommand(), resizeCommand(),
		tasksCommand(), allowCommand(), destroyCommand())
	addGroup(root, "Work in a machine", execCommand(), runCommand(), consoleCommand(), sessionsCommand(), attachCommand(), killCommand(), cpCommand(), mcpCommand(),
		openCommand(), shellLinkCommand(), codeContextCommand(), e2bCommand())
	addGroup(root, "Serve from a machine", serviceCommand(), urlCommand(), proxyCommand(), portCommand())
	addGroup(root, "Sleep and wake", lifecycleCommands()...)
	addGroup(root, "Rewind and fork", checkpointCommand(), restoreCommand(), forkCommand(), historyCommand())
	addGroup(root, "Images and storage", imageCommand(), volumeCommand(), dfCommand())
	addGroup(root, "Backups and nodes", backupCommand(), exportCommand(), importCommand(), moveCommand(), nodeCommand())
	addGroup(root, "What machines reach", policyCommand(), egressCommand(), connectorCommand(), networkCommand())
	addGroup(root, "Teams", loginCommand(), logoutCommand(), whoAmICommand(), tokenCommand(), memberCommand(), orgCommand(), sshKeyCommand(),
		sshConfigCommand(), limitsCommand(), usageCommand(), auditCommand(), webhookCommand())
	root.AddCommand(benchCommand(), versionCommand())
	followOperands(root)
	addGroup(root, "This host", options.Host...)
	return root
}

// followOperands gives the commands below parent what their usage lines call for.
func followOperands(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if takesSelection(cmd) {
			allowSelection(cmd)
		}
		if cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = complete
		}
		followOperands(cmd)
	}
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	if len(commands) == 0 {
		return
	}
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// asGroup makes cmd show its help when it stands alone, and refuse a subcommand
// that it lacks. Cobra would answer the latter with help and status 0.
func asGroup(cmd *cobra.Command) {
	cmd.SuggestionsMinimumDistance = 2
	cmd.Args = cobra.ArbitraryArgs
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
			return usagef("unknown command %q; did you mean %s?", args[0], strings.Join(similar, " or "))
		}
		return usagef("unknown command %q", args[0])
	}
}

// usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// exitStatus ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

func report(w io.Writer, cmd *cobra.Command, err error) int {
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status := statusFailed
	fmt.Fprintln(w, "roost:", plainLines(err.Error()))
	if _, usage := errors.AsType[usageError](err); usage {
		fmt.Fprintf(w, "usage: %s\nSee: %s --help\n", cmd.UseLine(), cmd.CommandPath())
		status = statusUsage
	} else if hint := hintFor(cmd, err); hint != "" {
		fmt.Fprintln(w, hint)
	}
	if cmd.Annotations[relaysStatus] != "" {
		return statusRoostFailed
	}
	return status
}

// hintFor returns the way forward from a server that is away or refuses the token.
func hintFor(cmd *cobra.Command, err error) string {
	switch {
	case overSSH(cmd) != nil: // which has no address and no token to mend
	case errors.Is(err, client.ErrUnreachable):
		return "Start one with: roost up. To use another, set ROOST_URL."
	case errors.Is(err, client.ErrUnauthorized):
		return tokenHint(cmd)
	}
	return ""
}

// takes checks the arguments against their names. A last name that ends in "..."
// stands for one or more.
func takes(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
		}
		if len(args) > len(names) && (len(names) == 0 || !strings.HasSuffix(names[len(names)-1], "...")) {
			return usagef("unexpected argument %q", args[len(names)])
		}
		for i, arg := range args {
			if arg == "" {
				return usagef("%s is empty", strings.TrimSuffix(names[min(i, len(names)-1)], "..."))
			}
		}
		return nil
	}
}

// mayTake is takes for one argument that may be left out.
func mayTake(name string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return takes(name)(cmd, args)
	}
}

func connect(cmd *cobra.Command) (*client.Client, error) {
	if connect := overSSH(cmd); connect != nil {
		org, _ := cmd.Flags().GetString("org")
		return connect(strings.ToLower(org))
	}
	endpoint, err := config.Client(cmd.Flags())
	if err != nil {
		return nil, err
	}
	return client.New(endpoint.URL, endpoint.Token, client.WithOrg(endpoint.Org))
}

// onServer makes the body of a command that begins by connecting.
func onServer(run func(cmd *cobra.Command, c *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		return run(cmd, c, args)
	}
}

// onMachine makes the body of a command whose first argument names a machine.
// run gets the other arguments.
func onMachine(run func(cmd *cobra.Command, m *client.Machine, args []string) error) func(*cobra.Command, []string) error {
	return onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
		return run(cmd, c.Machine(args[0]), args[1:])
	})
}
