package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup",
		Aliases: []string{"backups"},
		Short:   "Keep machines in an object store",
		Long: `Keep machines in an object store.

A server with --object-store backs up machines, checkpoints, volumes and images by
itself. "roost info NAME" shows how old a machine's last backup is.`,
		Example: `  roost backup now web
  roost backup status
  roost backup verify --deep`,
	}
	asGroup(cmd)
	cmd.AddCommand(backupNowCommand(), backupOffloadCommand(), backupStatusCommand(), backupVerifyCommand(), backupCollectCommand(), backupKeyCommand())
	return cmd
}

func backupNowCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "now NAME",
		Short: "Back up a machine, and wait for it",
		Long: `Back up a machine with its checkpoints and volumes, and wait for it.

The machine is neither woken nor interrupted. Only what has changed is sent.`,
		Example: `  roost backup now web
  roost backup now web --json | jq -r .backup.taken_at`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			info, err := working("Backing up "+m.Name(), func() (client.MachineInfo, error) { return m.BackUp(cmd.Context()) })
			if err != nil {
				return err
			}
			return done(cmd, info, "%s is backed up.", info.Name)
		}),
	})
}

func backupOffloadCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "offload NAME",
		Short: "Move a machine off the server's disk until its next use",
		Long: `Move a machine and its checkpoints off the server's disk until its next use.

One that runs is hibernated first. Nothing is deleted before it has been read back from
the object store. Any use fetches the machine again, with its processes.`,
		Example: `  roost backup offload web`,
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			info, err := working("Offloading "+m.Name(), func() (client.MachineInfo, error) { return m.Offload(cmd.Context()) })
			if err != nil {
				return err
			}
			return done(cmd, info, "%s is %s and offloaded. Any use brings it back.", info.Name, info.State)
		}),
	})
}

func describeBackup(b *client.BackupStatus) string {
	if b == nil {
		return ""
	}
	var parts []string
	switch {
	case b.Taken.IsZero():
		parts = append(parts, "none yet")
	case b.Changed:
		parts = append(parts, formatAge(b.Taken)+", with changes since")
	default:
		parts = append(parts, formatAge(b.Taken)+", with no changes since")
	}
	if !b.Taken.IsZero() && !b.Recoverable {
		parts = append(parts, "not yet in a backup of the database")
	}
	if b.Offloaded {
		parts = append(parts, "offloaded until its next use")
	}
	if b.Failure != "" {
		parts = append(parts, "failing: "+b.Failure)
	}
	return strings.Join(parts, "; ")
}
