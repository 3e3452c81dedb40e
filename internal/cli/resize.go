package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func resizeCommand() *cobra.Command {
	var to client.Size
	cmd := &cobra.Command{
		Use:   "resize NAME",
		Short: "Change a machine's CPUs, memory or disk",
		Long: `Change a machine's CPUs, memory or disk. No process ends.

What the boundary cannot change in a running machine waits for its next boot,
and the answer says which. A disk can only grow.`,
		Example: `  roost resize web --memory 8G
  roost resize web --cpus 4 --disk 200G`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			if to == (client.Size{}) {
				return usagef("give --cpus, --memory or --disk")
			}
			info, err := working("Resizing "+m.Name(), func() (client.MachineInfo, error) { return m.Resize(cmd.Context(), to) })
			if err != nil {
				return err
			}
			return done(cmd, info, "%s", describeResize(info, to))
		}),
	}
	cmd.Flags().Var((*countFlag)(&to.CPUs), "cpus", "how many CPUs it may use")
	cmd.Flags().Var((*sizeFlag)(&to.MemoryBytes), "memory", "its memory, such as 4G")
	cmd.Flags().Var((*sizeFlag)(&to.DiskBytes), "disk", "its disk, such as 200G")
	return withJSON(cmd)
}

// describeResize says, for each size that was asked for or still waits, when it
// takes effect.
func describeResize(info client.MachineInfo, asked client.Size) string {
	var lines []string
	say := func(what string, asked, now, next int64, format func(int64) string) {
		if asked != 0 && next == 0 {
			lines = append(lines, fmt.Sprintf("%s: %s, in effect now.", what, format(now)))
		} else if next != 0 {
			lines = append(lines, fmt.Sprintf("%s: %s at the next boot, and %s until then.", what, format(next), format(now)))
		}
	}
	say("CPUs", int64(asked.CPUs), int64(info.CPUs), int64(info.Pending.CPUs), formatCount)
	say("Memory", asked.MemoryBytes, info.MemoryBytes, info.Pending.MemoryBytes, formatSize)
	say("Disk", asked.DiskBytes, info.DiskBytes, info.Pending.DiskBytes, formatSize)
	if info.Pending != (client.Size{}) && info.State != client.Stopped {
		lines = append(lines, howToBoot(info.Name))
	}
	return strings.Join(lines, "\n")
}

// withPending shows a size, and the one that waits for the next boot.
func withPending(now, next int64, format func(int64) string) string {
	if next == 0 {
		return format(now)
	}
	return fmt.Sprintf("%s (%s at the next boot)", format(now), format(next))
}
