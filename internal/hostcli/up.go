package hostcli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/datadir"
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
	// Unit is set if systemd runs the server.
	Unit string `json:"unit,omitempty"`
	// Node and Role are set in a cluster.
	Node string `json:"node,omitempty"`
	Role string `json:"role,omitempty"`
}

func upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Set up this host, and start the server in the background with a first machine",
		Long: "Set up this host, and start the server in the background with a first machine.\n" +
			"A server that runs another build or other settings is replaced; its machines keep running.\n" +
			"Where roost.service is enabled, systemd runs the server, with the settings in the config file.",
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
		if report.Node != "" {
			return printNode(report)
		}
		web := wayToConsole(ctx, s, term.IsTerminal(int(os.Stdout.Fd())))
		_, err = fmt.Printf("roost is up at %s\n  isolation  %s (%s)\n  data       %s\n  machines   %d\n%sOpen a shell with: %s console %s\n",
			report.URL, report.Isolation, report.IsolationReason, report.Data, len(report.Machines), web, os.Args[0], report.Machines[0])
		return err
	})
}

// wayToConsole has a link that signs in the operator. What is not a terminal may be a log,
// so it gets none that its readers could use from another computer.
func wayToConsole(ctx context.Context, s config.Settings, onTerminal bool) string {
	if onTerminal || onlyOnLoopback(s) {
		link, err := signInLink(ctx, s.Data)
		if err == nil {
			return fmt.Sprintf("Open the web console at: %s\n  This link signs you in, once, within ten minutes. For another: %s open\n", link, os.Args[0])
		}
		fmt.Fprintln(os.Stderr, "There is no link to the web console:", err) // the server is up all the same
	}
	return fmt.Sprintf("Open the web console with: %s open\n", os.Args[0])
}

func onlyOnLoopback(s config.Settings) bool {
	host, _, _ := net.SplitHostPort(s.Listen) // the settings have been checked
	return s.Domain.Name == "" && (host == "localhost" || net.ParseIP(host).IsLoopback())
}

func signInLink(ctx context.Context, data datadir.Dir) (string, error) {
	c, _, err := localClient(data)
	if err != nil {
		return "", err
	}
	link, err := c.CreateSignInLink(ctx, client.SignInLinkOptions{})
	return link.Link, err
}

func up(ctx context.Context, s config.Settings) (upReport, error) {
	report := upReport{Data: string(s.Data), Machines: []string{}}
	u, err := findUnit(ctx, s.Data)
	if err != nil {
		return report, err
	}
	ensure := ensureServer
	if u != nil {
		if err := u.check(s); err != nil {
			return report, err
		}
		ensure, report.Unit = ensureUnit, unitName
	}
	if err := setup.Run(ctx, s); err != nil {
		return report, err
	}
	if err := ensure(ctx, s); err != nil {
		return report, err
	}
	if s.Data.IsNode() {
		if err := awaitNode(ctx, s, &report); err != nil || s.Cluster.Role == config.RoleWorker {
			return report, err
		}
	}
	if err := shareAdminToken(s); err != nil {
		return report, err
	}
	c, url, err := localClient(s.Data)
	if err != nil {
		return report, err
	}
	report.URL = url
	if report.ServerInfo, err = c.ServerInfo(ctx); err != nil {
		return report, err
	}
	machines, err := c.ListMachines(ctx, client.ListOptions{})
	for _, m := range machines {
		report.Machines = append(report.Machines, m.Name)
	}
	if err != nil || len(machines) > 0 || report.Node != "" {
		return report, err
	}
	report.Machines = []string{firstMachine}
	return report, progress.Step(os.Stderr, "Creating the machine "+strconv.Quote(firstMachine), func(io.Writer) error {
		_, err := c.CreateMachine(ctx, firstMachine, client.MachineOptions{})
		return err
	})
}

func localClient(data datadir.Dir) (_ *client.Client, url string, _ error) {
	endpoint, err := config.Local(data)
	if err != nil {
		return nil, "", err
	}
	c, err := client.New(endpoint.URL, endpoint.Token)
	return c, endpoint.URL, err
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
	if err := needSetUp(s.Data, "stopping the server"); err != nil {
		return err
	}
	if err := setup.CheckData(ctx, s.Data); err != nil {
		return err
	}
	u, err := findUnit(ctx, s.Data)
	if err != nil {
		return err
	}
	if err := stopAnyServer(ctx, s.Data, u); err != nil {
		return err
	}
	return server.Down(ctx, s, newLog(slog.LevelWarn), report)
}

func needSetUp(data datadir.Dir, doing string) error {
	if !data.Exists() {
		return fmt.Errorf("roost has not been set up in %s; name the data directory with --data or ROOST_DATA", data)
	}
	if os.Geteuid() != 0 {
		return fmt.Errorf("%s needs root; run it with sudo", doing)
	}
	return nil
}
