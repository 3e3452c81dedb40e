package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func dfCommand() *cobra.Command {
	var checkpoints bool
	cmd := &cobra.Command{
		Use:   "df",
		Short: "Show where the disk space is",
		Long: `Show where the server's disk space is, without waking any machine.

Copies share the blocks that they have not changed. TOTAL counts all that something
refers to, and OWN what deleting it would free.`,
		Example: `  roost df
  roost df --checkpoints
  roost df --json | jq .pool.free_bytes`,
		Args: takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			u, err := working("Measuring", func() (client.Usage, error) { return c.Usage(cmd.Context()) })
			if err != nil {
				return err
			}
			if len(u.UnreachableNodes) > 0 {
				fmt.Fprintf(cmd.ErrOrStderr(), "This leaves out what is on unreachable nodes: %s\n", strings.Join(u.UnreachableNodes, ", "))
			}
			return show(cmd, u, func(w io.Writer) error { return writeUsage(w, u, checkpoints) })
		}),
	}
	cmd.Flags().BoolVar(&checkpoints, "checkpoints", false, "list each checkpoint too")
	return withJSON(cmd)
}

func writeUsage(w io.Writer, u client.Usage, withCheckpoints bool) error {
	row := func(space client.Space, cells ...string) []string {
		return append(cells, formatSize(space.Bytes), formatSize(space.OwnBytes))
	}
	images := [][]string{{"IMAGE", "BASE", "TEMPLATE", "TOTAL", "OWN"}}
	for _, i := range u.Images {
		if i.Replaced {
			i.Name += " (replaced)"
		}
		images = append(images, row(i.Space, i.Name, formatSize(i.BaseBytes), formatSize(i.TemplateBytes)))
	}
	machines := [][]string{{"MACHINE", "STATE", "DISK", "CHECKPOINTS", "SNAPSHOTS", "TOTAL", "OWN"}}
	checkpoints := [][]string{{"MACHINE", "CHECKPOINT", "TOTAL", "OWN"}}
	for _, m := range u.Machines {
		machines = append(machines, row(m.Space, m.Name, string(m.State), formatSize(m.DiskBytes),
			fmt.Sprintf("%s in %d", formatSize(m.CheckpointBytes), len(m.Checkpoints)), formatSize(m.SnapshotBytes)))
		for _, c := range m.Checkpoints {
			if withCheckpoints {
				checkpoints = append(checkpoints, row(c.Space, m.Name, c.ID))
			}
		}
	}
	volumes := [][]string{{"VOLUME", "SIZE", "TOTAL", "OWN"}}
	for _, v := range u.Volumes {
		volumes = append(volumes, row(v.Space, v.Name, formatSize(v.SizeBytes)))
	}
	if err := writeTable(w, usageSummary(u)); err != nil {
		return err
	}
	for _, table := range [][][]string{images, machines, checkpoints, volumes} {
		if len(table) > 1 {
			if err := writeTable(w, append([][]string{nil}, table...)); err != nil {
				return err
			}
		}
	}
	return nil
}

func usageSummary(u client.Usage) [][]string {
	if u.Host.Bytes == 0 { // the host's figures are the operator's
		return [][]string{{"Data:", formatSize(u.DataBytes) + " in the machines, volumes and templates below"}}
	}
	free := func(c client.Capacity) string { return formatSize(c.FreeBytes) + " free of " + formatSize(c.Bytes) }
	pool, data := free(u.Pool), formatSize(u.DataBytes)+" in the pool, with shared blocks counted once"
	if u.PoolGrows {
		pool += ", and grows as it fills"
	}
	rows := [][]string{{"Host:", free(u.Host)}, {"Pool:", pool}, {"Data:", data}}
	if u.CacheBytes > 0 {
		rows = append(rows, []string{"Boot cache:", formatSize(u.CacheBytes)})
	}
	if u.BackupBytes > 0 {
		rows = append(rows, []string{"For backups:", formatSize(u.BackupBytes)})
	}
	return append(rows, []string{"Programs:", formatSize(u.ProgramBytes)})
}
