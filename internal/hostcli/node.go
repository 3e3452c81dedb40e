package hostcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/cluster/watchdog"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
	"github.com/roostvm/roost/internal/progress"
	"github.com/roostvm/roost/internal/server"
	"github.com/roostvm/roost/internal/setup"
)

// NodeCommands returns those under "roost node" that act on this host.
func NodeCommands() []*cobra.Command { return []*cobra.Command{joinCommand(), watchdogCommand()} }

func joinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "join TOKEN",
		Short: "Make this host a node of a cluster, and start it",
		Long: "Make this host a node of a cluster, and start it as \"roost up\" does.\n" +
			"The token comes from \"roost node token\"; with -, it is read from standard input.\n" +
			"A join that breaks can be repeated with the same token.",
		Example: `  sudo roost node join roost1-…
  sudo roost node join roost1-… --role worker --region eu --node-name w1`,
	}
	asJSON, noStart := jsonFlag(cmd), cmd.Flags().Bool("no-start", false, "only join, and leave the start to roost up or systemd")
	onHost(cmd, func(ctx context.Context, s config.Settings) (err error) {
		if s, err = join(ctx, cmd, s); err != nil {
			return err
		}
		report := upReport{Data: string(s.Data), Machines: []string{}}
		if *noStart {
			err = describeNode(s, &report)
		} else {
			report, err = up(ctx, s)
		}
		switch {
		case err != nil:
			return fmt.Errorf("this host has joined, but has not started: %w\nMend that, and run: roost up", err)
		case *asJSON:
			return printJSON(report)
		case *noStart:
			_, err = fmt.Printf("This host is the node %s. Start it with: %s up\n", report.Node, os.Args[0])
			return err
		}
		return printNode(report)
	})
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New(`give one token, as "roost node token" prints it on a node of the cluster`)
		}
		return nil
	}
	return cmd
}

// join returns the settings as they are with those of the cluster.
func join(ctx context.Context, cmd *cobra.Command, s config.Settings) (_ config.Settings, err error) {
	text := cmd.Flags().Arg(0)
	if text == "-" {
		if text, err = config.ReadSecret(os.Stdin); err != nil {
			return s, fmt.Errorf("the token %w", err)
		}
	}
	token, err := cluster.ParseToken(text)
	if err != nil {
		return s, err
	}
	if err := setup.CheckHost(ctx, s.Data); err != nil {
		return s, err
	}
	err = progress.Step(os.Stderr, "Joining the cluster", func(io.Writer) error {
		return server.Join(ctx, s, token, func(name string) bool { return config.Chosen(cmd.Flags(), name) })
	})
	if err != nil {
		return s, err
	}
	return config.Server(cmd.Flags())
}

func describeNode(s config.Settings, report *upReport) error {
	id, err := cluster.LoadIdentity(s.Data)
	if err == nil {
		report.Node, report.Role = id.Name, s.Cluster.Role
	}
	return err
}

// awaitNode gives a server that waits the time in which an earlier lease ends.
func awaitNode(ctx context.Context, s config.Settings, report *upReport) error {
	if setup.Waiting(s.Data) == "" {
		return describeNode(s, report)
	}
	err := progress.Step(os.Stderr, "Waiting for this node's lease", func(io.Writer) error {
		for patience := time.After(s.Cluster.Lease + 10*time.Second); ; {
			why := setup.Waiting(s.Data)
			if serverPID(s.Data) == 0 {
				return fmt.Errorf("the server has ended; see %s", s.Data.Log())
			} else if why == "" {
				return nil
			}
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-patience:
				return errors.New("the server runs, and goes on waiting: " + why)
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return errors.Join(err, describeNode(s, report))
}

func printNode(r upReport) error {
	at := ""
	if r.URL != "" {
		at = " at " + r.URL
	}
	_, err := fmt.Printf("The node %s is up%s\n  role       %s\n  data       %s\n", r.Node, at, r.Role, r.Data)
	if err == nil && r.URL != "" {
		_, err = fmt.Printf("See the cluster with: %s node list\nAdd a host with: %[1]s node token\n", os.Args[0])
	}
	return err
}

func watchdogCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "watchdog DIRECTORY",
		Short:   "Freeze a node's machines when its lease runs out; the server starts this",
		Example: "  roost node watchdog /var/lib/roost",
		Hidden:  true,
		Args:    cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			data := datadir.Dir(args[0])
			return watchdog.Run(data, slog.New(slog.NewTextHandler(appender(data.Log()), nil)))
		},
	}
}

// appender writes to whichever file has that name at the time.
type appender string

func (path appender) Write(line []byte) (int, error) {
	f, err := os.OpenFile(string(path), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(line)
}
