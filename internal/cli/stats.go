package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func statsCommand() *cobra.Command {
	var options client.StatsOptions
	cmd := &cobra.Command{
		Use:   "stats NAME",
		Short: "Show a machine's CPU, memory and disk use",
		Long:  `Show what a machine uses, as the host measures it. It does not wake the machine.`,
		Example: `  roost stats web
  roost stats web --range 24h
  roost stats web --json | jq .now.memory_bytes`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			s, err := m.Stats(cmd.Context(), options)
			if err != nil {
				return err
			}
			return show(cmd, s, func(w io.Writer) error {
				if options.Range != "" {
					return writeTable(w, sampleRows(s.Samples))
				}
				return writeTable(w, [][]string{{"STATE", "CPUS", "MEMORY", "DISK", "STORED"}, {
					string(s.State), fmt.Sprintf("%.2f of %d", s.Now.CPUs, s.Limits.CPUs),
					formatSize(s.Now.MemoryBytes) + " of " + formatSize(s.Limits.MemoryBytes),
					formatSize(s.DiskUsedBytes) + " of " + formatSize(s.Limits.DiskBytes), formatSize(s.Now.StoredBytes),
				}})
			})
		}),
	}
	cmd.Flags().StringVar(&options.Range, "range", "", "list each step of this `span`: 15m, 1h, 24h, 7d or 30d")
	return withJSON(cmd)
}

func sampleRows(samples []client.Sample) [][]string {
	rows := [][]string{{"START", "RAN", "CPUS", "MEMORY", "STORED"}}
	for _, s := range samples {
		ran, cpus, memory := "asleep", "-", "-"
		if s.RunningSeconds > 0 {
			ran = time.Duration(s.RunningSeconds * float64(time.Second)).Round(100 * time.Millisecond).String()
			cpus, memory = fmt.Sprintf("%.2f", s.CPUs), formatSize(s.MemoryBytes)
		}
		rows = append(rows, []string{formatTime(s.Start), ran, cpus, memory, formatSize(s.StoredBytes)})
	}
	return rows
}
