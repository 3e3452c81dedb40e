// Package hostcli has the commands that act on this host and not through the API.
package hostcli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"text/tabwriter"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/server"
	"github.com/roostvm/roost/internal/setup"
)

// Commands returns setup, up, down, doctor, serve, recover, database and uninstall.
func Commands(version string) []*cobra.Command {
	return []*cobra.Command{upCommand(), downCommand(), setupCommand(), doctorCommand(), serveCommand(version), recoverCommand(), databaseCommand(), uninstallCommand()}
}

// onHost completes a command whose work needs the server's settings.
func onHost(cmd *cobra.Command, work func(context.Context, config.Settings) error) *cobra.Command {
	config.AddServerFlags(cmd.Flags())
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		settings, err := config.Server(cmd.Flags())
		if err := errors.Join(err, setup.ExtendPath()); err != nil {
			return err
		}
		config.HideSecrets()
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return work(ctx, settings)
	}
	return cmd
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func newLog(level slog.Level) *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
}

func serveCommand(version string) *cobra.Command {
	return onHost(&cobra.Command{
		Use:   "serve",
		Short: "Run the server in the foreground",
		Long:  "Run the server in the foreground. Machines outlive it, and the next server takes them over.",
		Example: `  sudo roost serve
  sudo roost serve --listen 127.0.0.1:7701 --isolation vm --accel tcg --idle 2m`,
	}, func(ctx context.Context, s config.Settings) error {
		if err := setup.ForServer(ctx, s); err != nil {
			return err
		}
		status, err := unitStatus(s)
		if err != nil {
			return err
		}
		log := serverLog(os.Stderr, s.Data.Log())
		slog.SetDefault(log) // for the libraries that use the log package
		return server.Serve(ctx, s, version, log, func() {
			if _, err := daemon.SdNotify(true, daemon.SdNotifyReady+"\nSTATUS="+status); err != nil {
				log.Error("cannot tell systemd that the server is ready", "error", err)
			}
		})
	})
}

func setupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "setup",
		Short: "Install host packages and helpers, and make the pool and the base image",
		Long:  "Install host packages and helpers, and make the pool and the base image. It is safe to repeat.",
		Example: `  sudo roost setup
  sudo roost setup --isolation vm`,
	}
	checkOnly := cmd.Flags().Bool("check", false, "only check that this host can work, and install nothing")
	return onHost(cmd, func(ctx context.Context, s config.Settings) error {
		if *checkOnly {
			return setup.CheckHost(ctx, s.Data)
		}
		if err := setup.Run(ctx, s); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "%s is set up.\n", s.Data)
		return nil
	})
}

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "doctor",
		Short:   "Show what this host can do, and the fix for what it cannot",
		Example: "  sudo roost doctor",
	}
	asJSON := jsonFlag(cmd)
	return onHost(cmd, func(ctx context.Context, s config.Settings) (err error) {
		report := setup.Diagnose(ctx, s)
		if *asJSON {
			err = printJSON(report)
		} else {
			err = printChecks(os.Stdout, report.Checks)
		}
		if err == nil && !report.OK {
			err = errors.New("this host is not ready to run machines")
		}
		return err
	})
}

func printChecks(out io.Writer, checks []setup.Check) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, c := range checks {
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.Status, c.Name, c.Detail)
		if c.Fix != "" {
			fmt.Fprintf(table, "\t\tfix: %s\n", c.Fix)
		}
	}
	return table.Flush()
}
