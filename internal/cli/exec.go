package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// execFlags holds the flags of exec, and those that console shares with it.
type execFlags struct {
	dir     string
	user    string
	env     envFlag
	shell   string
	tty     bool
	timeout durationFlag
	detach  bool
}

func (f *execFlags) addShared(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "dir", "", "the working `directory` (default the image's WORKDIR, or the home directory)")
	cmd.Flags().StringVarP(&f.user, "user", "u", "", "run as this `user[:group]`, by name or number")
	cmd.Flags().VarP(&f.env, "env", "e", "a variable to set; may be repeated")
	addEnvFileFlag(cmd, &f.env)
}

func (f *execFlags) apply(c *client.Cmd) *client.Cmd {
	c.Dir, c.User, c.TTY, c.Timeout = f.dir, f.user, f.tty, time.Duration(f.timeout)
	if f.tty {
		c.Env = terminalEnv()
		c.Rows, c.Cols = terminalSize()
	}
	c.Env = append(c.Env, f.env...)
	return c
}

func execCommand() *cobra.Command {
	var f execFlags
	cmd := &cobra.Command{
		Use:   "exec NAME [flags] -- PROGRAM [ARG...]",
		Short: "Run a command in a machine",
		Long: `Run a command in a machine, waking the machine if need be. It runs as the image's
user, which is sprite on the built-in images.

Input, Ctrl-C and SIGTERM are passed on. The exit status is the command's own:
128+n after signal n, and 125 if roost itself failed.`,
		Example: `  roost exec web -- ls -la
  roost exec web --dir site --env CI=1 --timeout 10m -- npm run build
  roost exec web --shell 'ps aux | grep node'
  roost exec web --user root -- apk add git
  tar c src | roost exec web -- tar x
  id=$(roost exec web --detach -- python3 -m http.server)`,
		Annotations: map[string]string{relaysStatus: "true"},
		Args:        f.check,
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, argv []string) error {
			c := m.Shell(cmd.Context(), "-c", f.shell)
			if len(argv) > 0 {
				c = m.Command(cmd.Context(), argv[0], argv[1:]...)
			}
			f.apply(c)
			if !f.detach {
				return follow(cmd, m, c)
			}
			session, err := c.StartDetached()
			if err != nil {
				return err
			}
			return showID(cmd, session, session.ID)
		}),
	}
	f.addShared(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.shell, "shell", "", "a `line` for bash (or else sh) to run, in place of PROGRAM")
	flags.BoolVarP(&f.tty, "tty", "t", false, "give the command a terminal")
	flags.Var(&f.timeout, "timeout", "kill the command and its descendants after this long")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print the session's id and leave the command running")
	flags.Bool("json", false, "with --detach, print the session as JSON")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usagef("%w (flags meant for the command go after --)", err)
	})
	return cmd
}

func (f *execFlags) check(cmd *cobra.Command, args []string) error {
	shell := cmd.Flags().Changed("shell")
	switch {
	case len(args) == 0 || args[0] == "" || cmd.ArgsLenAtDash() == 0:
		return usagef("NAME is missing")
	case shell && len(args) > 1:
		return usagef("give either --shell or a program, not both")
	case !shell && (len(args) == 1 || args[1] == ""):
		return usagef("the command is missing; for a shell, run: roost console %s", args[0])
	case cmd.ArgsLenAtDash() > 1:
		// Parsing has dropped the dashes, which may have been meant for the command.
		return usagef("unexpected argument %q before --", args[1])
	case cmd.Flags().Changed("json") && !f.detach:
		return usagef("--json needs --detach; the command's own flags go after --")
	}
	return nil
}

func consoleCommand() *cobra.Command {
	f := execFlags{tty: true}
	cmd := &cobra.Command{
		Use:        "console NAME",
		SuggestFor: []string{"shell", "ssh"},
		Short:      "Open a shell in a machine",
		Long: `Open a login shell in a machine, on a terminal: bash, or else sh.

Ctrl-\ detaches and leaves the shell running; roost attach comes back to it.`,
		Example: `  roost console web
  roost console web --dir site`,
		Annotations: map[string]string{relaysStatus: "true"},
		Args:        takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			return followShell(cmd, m, f.apply(m.Shell(cmd.Context(), "--login")))
		}),
	}
	f.addShared(cmd)
	return cmd
}
