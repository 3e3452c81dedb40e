package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roostvm/roost/client"
)

// Connect returns a client of the server in an organization, or with "" in the caller's own.
type Connect = func(org string) (*client.Client, error)

type connectKey struct{}

// MainOverSSH is Main for the line of "ssh roost@host". It runs what sshAllowed lists,
// and reaches the server only by connect.
func MainOverSSH(options Options, line string, connect Connect) int {
	args, err := splitWords(line)
	if err != nil {
		fmt.Fprintln(os.Stderr, "roost:", err)
		return statusUsage
	}
	if len(args) > 0 && args[0] == "roost" {
		args = args[1:]
	}
	root := newSSHRoot(options)
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(context.WithValue(context.Background(), connectKey{}, connect))
	if err == nil {
		return 0
	}
	return report(os.Stderr, cmd, err)
}

// overSSH returns nil unless MainOverSSH runs the command.
func overSSH(cmd *cobra.Command) Connect {
	ctx := cmd.Root().Context()
	if ctx == nil {
		return nil
	}
	connect, _ := ctx.Value(connectKey{}).(Connect)
	return connect
}

// refuseFile is for a command that is about to open the file that an argument names.
func refuseFile(cmd *cobra.Command, path string) error {
	if path == "-" || overSSH(cmd) == nil {
		return nil
	}
	return usageError{errNoFiles}
}

var errNoFiles = errors.New("over SSH no file can be named; give - and send the file as input, as in: ssh roost@HOST … - < FILE")

func newSSHRoot(options Options) *cobra.Command {
	root := newRoot(Options{Version: options.Version})
	root.Long = root.Short + ".\n\nOver SSH, write ssh roost@HOST in place of roost. To work in a machine: ssh NAME@HOST"
	root.CompletionOptions.DisableDefaultCmd = true
	root.PersistentFlags().Lookup("org").Usage = "the organization to act in, if the key is in several"
	// This stops the commands that cobra adds by itself.
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if _, allowed := sshAllowed[pathOf(cmd)]; !allowed && !cmd.Hidden && pathOf(cmd) != "help" || cmd.Name() == cobra.ShellCompRequestCmd {
			return fmt.Errorf("%s is not available over SSH", cmd.CalledAs())
		}
		return nil
	}
	restrict(root)
	for _, cmd := range options.Host {
		root.AddCommand(refusal(cmd, cmd.Name(), onTheHost))
	}
	return root
}

// pathOf returns a command's key in the lists.
func pathOf(cmd *cobra.Command) string {
	return strings.TrimSpace(strings.TrimPrefix(cmd.CommandPath(), cmd.Root().Name()))
}

func flagPath(cmd *cobra.Command, flag *pflag.Flag) string {
	return strings.TrimSpace(pathOf(cmd) + " --" + flag.Name)
}

// restrict leaves of an allowed command only its allowed flags and subcommands.
func restrict(cmd *cobra.Command) {
	allowed := strings.Fields(sshAllowed[pathOf(cmd)])
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		switch {
		case slices.Contains(allowed, flag.Name):
		case slices.Contains(allowed, flag.Name+"=-"):
			flag.Value, flag.Usage = stdinOnly{flag.Value}, flag.Usage+"; here only -, for standard input"
		default:
			flag.Value = refusedFlag{flag.Value, cmp.Or(sshRefused[flagPath(cmd, flag)], useTheProgram)}
			flag.Hidden = true
		}
	})
	examples := strings.Split(cmd.Example, "\n")
	for refused := range sshRefused {
		examples = slices.DeleteFunc(examples, func(line string) bool {
			command, flag, _ := strings.Cut(refused, "--")
			return strings.Contains(line+" ", "roost "+strings.TrimSpace(command)+" ") && (flag == "" || strings.Contains(line, "--"+flag))
		})
	}
	cmd.Example = strings.Join(examples, "\n")
	for _, child := range slices.Clone(cmd.Commands()) {
		path := pathOf(child)
		if _, ok := sshAllowed[path]; ok {
			restrict(child)
			continue
		}
		cmd.RemoveCommand(child)
		cmd.AddCommand(refusal(child, path, cmp.Or(sshRefused[path], useTheProgram)))
	}
}

// refusal takes the place of a command, and has nothing of it but its names.
func refusal(cmd *cobra.Command, path, way string) *cobra.Command {
	text := fmt.Sprintf("%s is not available over SSH; %s", path, way)
	return &cobra.Command{
		Use: cmd.Name(), Aliases: cmd.Aliases, Long: text, Hidden: true, DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error { return errors.New(text) },
	}
}

type refusedFlag struct {
	pflag.Value
	way string
}

func (f refusedFlag) Set(string) error { return errors.New("it is not available over SSH; " + f.way) }

type stdinOnly struct{ pflag.Value }

func (f stdinOnly) Set(path string) error {
	if path != "-" {
		return errNoFiles
	}
	return f.Value.Set(path)
}
