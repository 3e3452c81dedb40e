package hostcli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/progress"
	"github.com/roostvm/roost/internal/server"
	"github.com/roostvm/roost/internal/setup"
)

const firstMachine = "first"

// upReport is what "up --json" prints.
type upReport struct {
	client.ServerInfo
	URL      string   `json:"url"`
	Data     string   `json:"data"`
	Machines []string `json:"machines"`
}

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Set up this host, and start the server in the background with a first machine",
		Long: "Set up this host, and start the server in the background with a first machine.\n" +
			"A server that runs another build or other settings is replaced; its machines keep running.",
		Example: "  sudo roost up",
	}
	asJSON := jsonFlag(cmd)
	return onHost(cmd, func(ctx context.Context, s config.Settings) error {
		report, err := up(ctx, s)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(report)
		}
		_, err = fmt.Printf("roost is up at %s\n  isolation  %s (%s)\n  data       %s\n  machines   %d\nOpen a shell with: %s console %s\n",
			report.URL, report.Isolation, report.IsolationReason, report.Data, len(report.Machines), os.Args[0], report.Machines[0])
		return err
	})
}

func up(ctx context.Context, s config.Settings) (upReport, error) {
	report := upReport{Data: string(s.Data)}
	if err := setup.Run(ctx, s); err != nil {
		return report, err
	}
	if err := ensureServer(ctx, s); err != nil {
		return report, err
	}
	if err := shareAdminToken(s); err != nil {
		return report, err
	}
	endpoint, err := config.Local(s.Data)
	if err != nil {
		return report, err
	}
	c, err := client.New(endpoint.URL, endpoint.Token)
	if err != nil {
		return report, err
	}
	report.URL = endpoint.URL
	if report.ServerInfo, err = c.ServerInfo(ctx); err != nil {
		return report, err
	}
	machines, err := c.ListMachines(ctx, client.ListOptions{})
	for _, m := range machines {
		report.Machines = append(report.Machines, m.Name)
	}
	if err != nil || len(machines) > 0 {
		return report, err
	}
	report.Machines = []string{firstMachine}
	return report, progress.Step(os.Stderr, "Creating the machine "+strconv.Quote(firstMachine), func(io.Writer) error {
		_, err := c.CreateMachine(ctx, firstMachine, client.MachineOptions{})
		return err
	})
}

// shareAdminToken lets the user who ran "sudo roost up" use the CLI without sudo.
func shareAdminToken(s config.Settings) error {
	uid, err := strconv.Atoi(os.Getenv("SUDO_UID"))
	if err != nil {
		return nil // not under sudo
	}
	return os.Lchown(s.Data.AdminToken(), uid, -1)
}

// downReport is what "down --json" prints.
type downReport struct {
	Machines []sleptMachine `json:"machines"`
}

type sleptMachine struct {
	Name  string        `json:"name"`
	State machine.State `json:"state"`
}

func downCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "down",
		Short:   "Stop the server and hibernate every machine, keeping the data",
		Example: "  sudo roost down",
	}
	asJSON := jsonFlag(cmd)
	return onHost(cmd, func(ctx context.Context, s config.Settings) error {
		report := downReport{Machines: []sleptMachine{}}
		err := down(ctx, s, func(m machine.Info) {
			report.Machines = append(report.Machines, sleptMachine{Name: m.Name, State: m.State})
			fmt.Fprintf(os.Stderr, "%s is %s\n", m.Name, m.State)
		})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(report)
		}
		_, err = fmt.Printf("roost is down; its data is in %s\n", s.Data)
		return err
	})
}

func down(ctx context.Context, s config.Settings, report func(machine.Info)) error {
	if !s.Data.Exists() {
		return fmt.Errorf("roost has not been set up in %s; name the data directory with --data or ROOST_DATA", s.Data)
	}
	if os.Geteuid() != 0 {
		return errors.New("stopping the server needs root; run it with sudo")
	}
	if err := setup.CheckData(ctx, s.Data); err != nil {
		return err
	}
	if err := stopServer(ctx, s.Data); err != nil {
		return err
	}
	return server.Down(ctx, s, newLog(slog.LevelWarn), report)
}
