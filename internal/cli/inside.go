package cli

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func tasksCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "tasks NAME",
		Short: "List the tasks that hold a machine awake",
		Long: `List the tasks that hold a machine awake, without waking it.

Programs in the machine make them, with: sprite-env tasks set TASK --expire 10m`,
		Example: `  roost tasks web`,
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			tasks, err := m.Tasks(cmd.Context())
			if err != nil {
				return err
			}
			return showList(cmd, tasks, "No task holds "+m.Name()+" awake.", []string{"TASK", "STARTED", "EXPIRES"}, func(t client.Task) []string {
				return []string{t.Name, formatTime(t.Started), formatTime(t.Expires)}
			})
		}),
	})
}

func allowCommand() *cobra.Command {
	var allowance client.Allowance
	cmd := &cobra.Command{
		Use:   "allow NAME",
		Short: "Limit the forks and checkpoints that a machine makes of itself",
		Long: `Limit the forks and checkpoints that programs in a machine make of it.

Copies of its copies count as its own. A lower limit removes nothing that exists.`,
		Example: `  roost allow web --self-forks 16
  roost allow web --self-forks 0 --self-checkpoints 0`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			if allowance == (client.Allowance{}) {
				return usagef("give --self-forks or --self-checkpoints")
			}
			info, err := m.SetAllowance(cmd.Context(), allowance)
			if err != nil {
				return err
			}
			return done(cmd, info, "%s may keep %d copies and %d checkpoints of itself.", info.Name, info.SelfForks, info.SelfCheckpoints)
		}),
	}
	addAllowanceFlags(cmd, &allowance)
	return withJSON(cmd)
}
