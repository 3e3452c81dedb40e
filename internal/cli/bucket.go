package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/config"
)

func backupStatusCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "status",
		Short: "Show what a recovery would get, and which machines are behind",
		Example: `  roost backup status
  roost backup status --json | jq '.behind[] | select(.failure)'`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			b, err := working("Asking the object store", func() (client.Backups, error) { return c.Backups(cmd.Context()) })
			if err != nil {
				return err
			}
			return show(cmd, b, func(w io.Writer) error { return writeBackups(w, b) })
		}),
	})
}

func writeBackups(w io.Writer, b client.Backups) error {
	rows := [][]string{{"Store:", b.ObjectStore}}
	if b.Failure != "" {
		rows = append(rows, []string{"Failing:", b.Failure})
	}
	if n := len(b.RecoveryPoints); n > 0 {
		rows = append(rows, []string{"Database:", "backed up " + formatAge(b.RecoveryPoints[n-1].Taken)},
			[]string{"Recovery points:", fmt.Sprintf("%d, the oldest from %s", n, formatAge(b.RecoveryPoints[0].Taken))})
	} else if b.Failure == "" {
		rows = append(rows, []string{"Database:", "not yet backed up"})
	}
	collected := "not yet"
	if !b.Collected.IsZero() {
		collected = formatAge(b.Collected)
	}
	rows = append(rows, []string{"Collected:", collected}, []string{"Machines:", fmt.Sprintf("%d, of which %d behind", b.Machines, len(b.Behind))})
	if m := b.Oldest; m != nil {
		rows = append(rows, []string{"Oldest backup:", m.Org + "/" + m.Name + ", " + describeBackup(&m.BackupStatus)})
	}
	if err := writeTable(w, rows); err != nil || len(b.Behind) == 0 {
		return err
	}
	rows = [][]string{nil, {"BEHIND", "BACKUP"}}
	for _, m := range b.Behind {
		rows = append(rows, []string{m.Org + "/" + m.Name, describeBackup(&m.BackupStatus)})
	}
	return writeTable(w, rows)
}

func backupVerifyCommand() *cobra.Command {
	var options client.VerifyOptions
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check that the object store has all that a recovery needs",
		Long: `Check that the object store has all that a recovery needs.

It names each missing or corrupt object with what needs it, and then exits with 1.
The server sends again whatever of that a host still has.`,
		Example: `  roost backup verify
  roost backup verify --deep --json`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			v, err := working("Verifying", func() (client.Verification, error) { return c.VerifyBackups(cmd.Context(), options) })
			if err != nil {
				return err
			}
			if err := show(cmd, v, func(w io.Writer) error { return writeVerification(w, v, options.Deep) }); err != nil || len(v.Damage) == 0 {
				return err
			}
			return errors.New("the backups are damaged; the server is sending again what its hosts still have, so verify again in a while\n" +
				"Damage that only older recovery points need goes with them, or at once with: roost backup collect --only-latest")
		}),
	}
	cmd.Flags().BoolVar(&options.Deep, "deep", false, "read every chunk, to find those that are corrupt too")
	return withJSON(cmd)
}

func writeVerification(w io.Writer, v client.Verification, deep bool) error {
	var text strings.Builder
	for _, d := range v.Damage {
		state := "corrupt"
		if d.Missing {
			state = "missing"
		}
		fmt.Fprintf(&text, "%s is %s, and is needed by:\n", d.Object, state)
		for _, o := range d.NeededBy {
			fmt.Fprintf(&text, "  the %s %s/%s\n", strings.Replace(o.Kind, "checkpoint", "checkpoint "+o.Checkpoint+" of", 1), o.Org, o.Name)
		}
		for _, name := range d.RecoveryPoints {
			fmt.Fprintf(&text, "  the recovery point %s\n", name)
		}
	}
	if fmt.Fprintf(&text, "Checked %d chunks, %s: ", v.Chunks, formatSize(v.Bytes)); len(v.Damage) > 0 {
		fmt.Fprintf(&text, "%d damaged.\n", len(v.Damage))
	} else if deep {
		text.WriteString("all are whole.\n")
	} else {
		text.WriteString("all are there. To read their data too, add --deep.\n")
	}
	_, err := io.WriteString(w, plainLines(text.String()))
	return err
}

func backupCollectCommand() *cobra.Command {
	var options client.CollectOptions
	cmd := &cobra.Command{
		Use:   "collect",
		Short: "Delete the chunks that nothing needs, as the server does every six hours",
		Long: `Delete the chunks that nothing needs, as the server does every six hours.

What was destroyed or overwritten stays for as long as an older recovery point has it.`,
		Example: `  roost backup collect
  roost backup collect --only-latest`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			r, err := working("Collecting", func() (client.Collection, error) { return c.CollectBackups(cmd.Context(), options) })
			if err != nil {
				return err
			}
			more := ""
			if !options.OnlyLatest && r.RecoveryPoints > 1 {
				more = "\nOlder recovery points may hold what has been destroyed. To delete those too, add --only-latest."
			}
			return done(cmd, r, "Deleted %d chunks, %s. Kept %d, %s.%s", r.Deleted, formatSize(r.DeletedBytes), r.Kept, formatSize(r.KeptBytes), more)
		}),
	}
	cmd.Flags().BoolVar(&options.OnlyLatest, "only-latest", false, "first delete all recovery points but a new one")
	return withJSON(cmd)
}

func backupKeyCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "key",
		Short: "Print the key of the backups, on the server's host",
		Long: `Print the key of the backups, on the server's host. The API never gives it out.

Keep it off this host: nothing can be recovered without it. Whoever has it and can read
the bucket has every machine, token and secret.`,
		Example: `  (umask 077; sudo roost backup key > backup.key)`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if overSSH(cmd) != nil {
				return errors.New("the key is shown only on the server's host")
			}
			data, err := config.DataDir(cmd.Flags())
			if err != nil {
				return err
			}
			text, err := os.ReadFile(data.BackupKey())
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return fmt.Errorf("there is no %s; run this on the host of a server that has --object-store, with its --data", data.BackupKey())
			case errors.Is(err, fs.ErrPermission):
				return errors.New("reading the key needs root; run it with sudo")
			case err != nil:
				return err
			}
			key := strings.TrimSpace(string(text))
			return showID(cmd, struct {
				Key string `json:"key"`
			}{key}, key)
		},
	})
}
