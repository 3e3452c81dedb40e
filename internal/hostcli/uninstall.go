package hostcli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/progress"
	"github.com/roostvm/roost/internal/setup"
)

const listTimeout = 3 * time.Second

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Delete every machine and all that setup made, after asking",
		Long: "Stop the server, and delete every machine and all that setup made, after asking.\n" +
			"Other files in the data directory, host packages, the config file and this program stay.",
		Example: `  sudo roost uninstall
  sudo roost uninstall --data /srv/roost --force`,
	}
	force := cmd.Flags().BoolP("force", "f", false, "do not ask first")
	asJSON := jsonFlag(cmd)
	return onHost(cmd, func(ctx context.Context, s config.Settings) error {
		removal, err := uninstall(ctx, s, *force)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(removal)
		}
		_, err = fmt.Printf("roost is uninstalled from %s\n%s", s.Data, whatStays(ctx, removal))
		return err
	})
}

func uninstall(ctx context.Context, s config.Settings, force bool) (removal setup.Removal, err error) {
	if err := needSetUp(s.Data, "uninstalling"); err != nil {
		return removal, err
	}
	plan, err := setup.PlanRemoval(s.Data)
	if err != nil {
		return removal, err
	}
	u, err := findUnit(ctx, s.Data)
	if err != nil {
		return removal, err
	}
	if !force {
		fmt.Fprint(os.Stderr, whatGoes(ctx, s, plan, u), whatStays(ctx, plan))
		if err := confirm(ctx, "Uninstall roost? [y/N] "); err != nil {
			return removal, err
		}
	}
	return removal, progress.Step(os.Stderr, "Uninstalling", func(io.Writer) error {
		if err := stopAnyServer(ctx, s.Data, u); err != nil {
			return err
		}
		if u != nil { // or the next boot would set everything up again
			if _, err := systemctl(ctx, "disable"); err != nil {
				return err
			}
		}
		removal, err = setup.Uninstall(ctx, s.Data)
		return err
	})
}

func whatGoes(ctx context.Context, s config.Settings, plan setup.Removal, u *unit) string {
	var text strings.Builder
	text.WriteString("This stops the server, and deletes for good:\n  every machine, checkpoint, volume and image")
	if s.Data.IsNode() {
		text.WriteString(" on this node")
	} else if names := machineNames(ctx, s); len(names) > 0 {
		text.WriteString("; the machines are " + strings.Join(names, ", "))
	}
	text.WriteString("\n  " + strings.Join(plan.Removed, "\n  ") + "\n")
	if s.Data.IsNode() {
		text.WriteString("The cluster's database and object store are not touched, so it goes on waiting for this node.\n" +
			"To keep the machines and take the node out, first run: roost node drain NODE, and roost node remove NODE\n")
	}
	if u != nil {
		text.WriteString("It also disables " + unitName + ".\n")
	}
	return text.String()
}

// machineNames returns none unless a server answers.
func machineNames(ctx context.Context, s config.Settings) (names []string) {
	if serverPID(s.Data) == 0 {
		return nil
	}
	c, _, err := localClient(s.Data)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	machines, _ := c.ListMachines(ctx, client.ListOptions{})
	for _, m := range machines {
		names = append(names, m.Name)
	}
	return names
}

func whatStays(ctx context.Context, r setup.Removal) string {
	var text strings.Builder
	text.WriteString("These stay:\n")
	for _, path := range r.Kept {
		fmt.Fprintf(&text, "  %q, which roost did not make\n", path)
	}
	if len(r.Packages) > 0 {
		fmt.Fprintf(&text, "  the packages that setup installed; to remove them: sudo apt-get autoremove %s\n", strings.Join(r.Packages, " "))
	}
	if _, err := os.Stat(config.DefaultFile); err == nil {
		fmt.Fprintf(&text, "  your settings, in %s\n", config.DefaultFile)
	}
	self, err := os.Executable()
	if err != nil {
		self = os.Args[0]
	}
	if owner, _ := exec.CommandContext(ctx, "dpkg-query", "--search", self).Output(); strings.HasPrefix(string(owner), "roost:") {
		text.WriteString("  this program; to remove it: sudo apt-get purge --autoremove roost\n")
	} else {
		fmt.Fprintf(&text, "  this program, %s, and what came with it\n", self)
	}
	return text.String()
}

func confirm(ctx context.Context, question string) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("there is no terminal to ask on; to delete all this for good, add --force")
	}
	fmt.Fprint(os.Stderr, question)
	answers := make(chan string, 1)
	go func() { // Ctrl-C ends ctx, and not the read
		answer, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is a no
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		fmt.Fprintln(os.Stderr)
	}
	return errors.New("nothing was removed")
}
