package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// defaultServiceWatch is long enough for most programs to fail in.
const defaultServiceWatch = 3 * time.Second

func serviceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "service",
		Aliases: []string{"services"},
		Short:   "Run programs that start at boot and after a crash",
		Example: `  roost service create web app --http-port 3000 -- npm start
  roost service list web
  roost service logs web app --follow`,
	}
	asGroup(cmd)
	cmd.AddCommand(
		serviceCreateCommand(), serviceListCommand(), serviceLogsCommand(),
		serviceStartCommand("start", "Start a service, after those that it needs", (*client.Machine).StartService),
		serviceStopCommand(),
		serviceStartCommand("restart", "Stop a service if it is running, and start it", (*client.Machine).RestartService),
		serviceSignalCommand(), serviceDeleteCommand(),
	)
	return cmd
}

// serviceFlags holds the flags that define a service.
type serviceFlags struct {
	dir      string
	env      envFlag
	needs    []string
	httpPort countFlag
	shell    string
}

func serviceCreateCommand() *cobra.Command {
	var f serviceFlags
	cmd := &cobra.Command{
		Use:   "create NAME SERVICE [flags] -- PROGRAM [ARG...]",
		Short: "Define a service, or define it anew, and start it",
		Long: `Define a service, or define it anew, and start it. It runs as the image's user and
must stay in the foreground.

Its first output is shown. If it fails meanwhile, so does this command; the service
stays defined, and is tried again until you stop or delete it.`,
		Example: `  roost service create web db -- redis-server
  roost service create web app --http-port 3000 --needs db --dir site -- npm start
  roost service create web worker --env QUEUE=mail --shell '. venv/bin/activate && exec celery worker'`,
		Args: f.check,
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			name, argv := args[0], args[1:]
			if len(argv) == 0 {
				shell, err := findShell(cmd.Context(), m)
				if err != nil {
					return err
				}
				argv = []string{shell, "-c", f.shell}
			}
			d := client.ServiceDefinition{Cmd: argv[0], Args: argv[1:], Env: f.env.asMap(), Dir: f.dir, Needs: f.needs, HTTPPort: int(f.httpPort)}
			return watchService(cmd, m, name, func(watch client.ServiceWatch) error { return m.CreateService(cmd.Context(), name, d, watch) })
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "the working `directory` (default the image's WORKDIR, or the home directory)")
	flags.VarP(&f.env, "env", "e", "a variable to set; may be repeated")
	addEnvFileFlag(cmd, &f.env)
	flags.StringSliceVar(&f.needs, "needs", nil, "`services` that start before this one, with commas between them")
	flags.Var(&f.httpPort, "http-port", "the `port` that the machine's URL leads to")
	flags.StringVar(&f.shell, "shell", "", "a `line` for bash (or else sh) to run, in place of PROGRAM")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return usagef("%w (flags meant for the program go after --)", err)
	})
	return withWatch(cmd)
}

func (f *serviceFlags) check(cmd *cobra.Command, args []string) error {
	named := min(len(args), 2)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		named = dash
	}
	if err := takes("NAME", "SERVICE")(cmd, args[:named]); err != nil {
		return err
	}
	switch shell, argv := cmd.Flags().Changed("shell"), args[named:]; {
	case shell && len(argv) > 0:
		return usagef("give either --shell or a program, not both")
	case f.shell == "" && (len(argv) == 0 || argv[0] == ""):
		return usagef("the program is missing; give it after --")
	}
	return nil
}

type serviceStarter func(*client.Machine, context.Context, string, client.ServiceWatch) error

func serviceStartCommand(verb, short string, start serviceStarter) *cobra.Command {
	return withWatch(&cobra.Command{
		Use:     verb + " NAME SERVICE",
		Short:   short,
		Example: "  roost service " + verb + " web app",
		Args:    takes("NAME", "SERVICE"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			return watchService(cmd, m, args[0], func(watch client.ServiceWatch) error { return start(m, cmd.Context(), args[0], watch) })
		}),
	})
}

// watchFlag is a durationFlag that may be 0.
type watchFlag struct{ durationFlag }

func (w *watchFlag) Set(text string) error {
	if d, err := time.ParseDuration(text); err == nil && d == 0 {
		w.durationFlag = 0
		return nil
	}
	return w.durationFlag.Set(text)
}

// withWatch gives a command the flags that watchService reads.
func withWatch(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(&watchFlag{durationFlag(defaultServiceWatch)}, "watch", "how long to show the output and look out for a failure; may be 0")
	return withJSON(cmd)
}

// watchService starts a service, with its output on stderr, and reports how that went.
func watchService(cmd *cobra.Command, m *client.Machine, name string, start func(client.ServiceWatch) error) error {
	duration := time.Duration(cmd.Flags().Lookup("watch").Value.(*watchFlag).durationFlag)
	err := start(client.ServiceWatch{Duration: duration, OnEvent: echoOutput(cmd)})
	if errors.Is(err, client.ErrServiceFailed) {
		return fmt.Errorf("%w\nIt will be tried again. To give up: roost service delete %s %s", err, m.Name(), name)
	} else if err != nil {
		return err
	}
	return reportService(cmd, m, name)
}

func echoOutput(cmd *cobra.Command) func(client.ServiceEvent) {
	return func(e client.ServiceEvent) {
		if isOutput(e) {
			fmt.Fprint(cmd.ErrOrStderr(), e.Data)
		}
	}
}

func isOutput(e client.ServiceEvent) bool { return e.Type == "stdout" || e.Type == "stderr" }

func reportService(cmd *cobra.Command, m *client.Machine, name string) error {
	service, err := m.Service(cmd.Context(), name)
	if err != nil {
		return err
	}
	return done(cmd, service, "Service %s is %s.", name, serviceStatus(service.State))
}

func serviceStatus(state client.ServiceState) string {
	if state.Error != "" {
		return fmt.Sprintf("%s (%s)", state.Status, state.Error)
	}
	return string(state.Status)
}

func serviceListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list NAME",
		Aliases: []string{"ls"},
		Short:   "List a machine's services",
		Example: `  roost service list web`,
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			services, err := m.Services(cmd.Context())
			if err != nil {
				return err
			}
			none := "No services. To make one: roost service create " + m.Name() + " SERVICE -- PROGRAM"
			header := []string{"SERVICE", "STATUS", "STARTED", "RESTARTS", "PORT", "NEEDS", "COMMAND"}
			if err := showList(cmd, services, none, header, serviceRow); err != nil {
				return err
			}
			for _, s := range services {
				if s.State.Error != "" {
					remark(cmd, "%s: %s", s.Name, s.State.Error)
				}
			}
			return nil
		}),
	})
}

func serviceRow(s client.Service) []string {
	started, port := "-", "-"
	if !s.State.Started.IsZero() {
		started = formatAge(s.State.Started)
	}
	if s.HTTPPort != 0 {
		port = strconv.Itoa(s.HTTPPort)
	}
	line := shortCommand(append([]string{s.Cmd}, s.Args...))
	return []string{s.Name, string(s.State.Status), started, strconv.Itoa(s.State.Restarts), port, cmp.Or(strings.Join(s.Needs, ","), "-"), line}
}

func serviceStopCommand() *cobra.Command {
	options := client.StopServiceOptions{Grace: 10 * time.Second}
	cmd := &cobra.Command{
		Use:     "stop NAME SERVICE",
		Short:   "Stop a service, and keep it from starting at boot",
		Example: `  roost service stop web app --grace 1m`,
		Args:    takes("NAME", "SERVICE"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			options.OnEvent = echoOutput(cmd)
			if err := m.StopService(cmd.Context(), args[0], options); err != nil {
				return err
			}
			return reportService(cmd, m, args[0])
		}),
	}
	cmd.Flags().Var((*durationFlag)(&options.Grace), "grace", "how long to wait before SIGKILL")
	return withJSON(cmd)
}

func serviceSignalCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "signal NAME SERVICE SIGNAL",
		Short:   "Signal a service's own process",
		Example: `  roost service signal web nginx HUP`,
		Args:    takes("NAME", "SERVICE", "SIGNAL"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			if err := m.SignalService(cmd.Context(), args[0], args[1]); err != nil {
				return err
			}
			return done(cmd, struct {
				Service string `json:"service"`
				Signal  string `json:"signal"`
			}{args[0], args[1]}, "Sent %s to %s.", args[1], args[0])
		}),
	})
}

func serviceDeleteCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "delete NAME SERVICE",
		Aliases: []string{"rm"},
		Short:   "Stop a service and forget it; its log stays",
		Example: `  roost service delete web app`,
		Args:    takes("NAME", "SERVICE"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			_, err := working("Stopping "+args[0], func() (struct{}, error) { return struct{}{}, m.DeleteService(cmd.Context(), args[0]) })
			if err != nil {
				return err
			}
			return done(cmd, struct {
				Deleted []string `json:"deleted"`
			}{args}, "Deleted %s.", args[0])
		}),
	})
}
