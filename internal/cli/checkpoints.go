package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func checkpointCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "checkpoint",
		Aliases: []string{"checkpoints"},
		Short:   "Create, list and delete checkpoints",
		Example: `  roost checkpoint create web --comment "build passes"
  roost checkpoint list web
  roost restore web v1`,
	}
	asGroup(cmd)
	cmd.AddCommand(checkpointCreateCommand(), checkpointListCommand(), checkpointDeleteCommand(), checkpointDiffCommand())
	return cmd
}

func checkpointCreateCommand() *cobra.Command {
	var options client.CheckpointOptions
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Save a machine's disk, and print the checkpoint's id",
		Example: `  roost checkpoint create web --comment "build passes"
  id=$(roost checkpoint create web --memory)`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			checkpoint, err := working("Saving "+m.Name(), func() (client.Checkpoint, error) {
				return m.CreateCheckpoint(cmd.Context(), options)
			})
			if err != nil {
				return err
			}
			if options.Memory && !checkpoint.Memory {
				notef(cmd, "%s holds only the disk, because a machine with volumes boots when it is restored.", checkpoint.ID)
			}
			return showID(cmd, checkpoint, checkpoint.ID)
		}),
	}
	cmd.Flags().StringVar(&options.Comment, "comment", "", "`text` to remember it by")
	cmd.Flags().BoolVar(&options.Memory, "memory", false, "save the running processes too")
	return withJSON(cmd)
}

func checkpointListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list NAME",
		Aliases: []string{"ls"},
		Short:   "List a machine's checkpoints, oldest first",
		Example: `  roost checkpoint list web`,
		Args:    takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			checkpoints, err := m.Checkpoints(cmd.Context())
			if err != nil {
				return err
			}
			none := "No checkpoints. To make one: roost checkpoint create " + m.Name()
			return showList(cmd, checkpoints, none, []string{"ID", "CREATED", "HOLDS", "COMMENT"}, func(c client.Checkpoint) []string {
				holds := "disk"
				if c.Memory {
					holds = "disk+memory"
				}
				return []string{c.ID, formatTime(c.Created), holds, c.Comment}
			})
		}),
	})
}

func checkpointDeleteCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "delete NAME ID...",
		Aliases: []string{"rm"},
		Short:   "Delete checkpoints",
		Example: `  roost checkpoint delete web v1 v2`,
		Args:    takes("NAME", "ID..."),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, ids []string) error {
			return deleteEach(cmd, ids, m.DeleteCheckpoint)
		}),
	})
}

func restoreCommand() *cobra.Command {
	var watch stopwatch
	cmd := &cobra.Command{
		Use:   "restore NAME ID",
		Short: "Rewind a machine to a checkpoint",
		Long: `Rewind a machine to a checkpoint. Its running commands end.

The disk that is replaced becomes an automatic checkpoint, so a restore can be undone.`,
		Example: `  roost restore web v1`,
		Args:    takes("NAME", "ID"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			undo, err := working("Restoring "+m.Name(), func() (client.Checkpoint, error) { return m.Restore(watch.context(cmd), args[0]) })
			if err != nil {
				return err
			}
			watch.print(cmd)
			result := struct {
				Restored string            `json:"restored"`
				Undo     client.Checkpoint `json:"undo"`
				Timing   client.Timing     `json:"timing,omitzero"`
			}{args[0], undo, watch.timing}
			return done(cmd, result, "Restored %s to %s. To undo: roost restore %[1]s %[3]s", m.Name(), args[0], undo.ID)
		}),
	}
	watch.addTo(cmd)
	return withJSON(cmd)
}

func forkCommand() *cobra.Command {
	var options client.ForkOptions
	var watch stopwatch
	cmd := &cobra.Command{
		Use:   "fork NAME CHILD...",
		Short: "Copy a machine, with its running processes",
		Long: `Copy a machine's disk and memory, at one instant, into new machines.

The source goes on as it was. Either all of the copies are made or none is.`,
		Example: `  roost fork web try-a try-b try-c
  roost fork web fresh --disk-only
  roost fork web older --checkpoint v1`,
		Args: takes("NAME", "CHILD..."),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, names []string) error {
			if cmd.Flags().Changed("checkpoint") && options.Checkpoint == "" {
				return fmt.Errorf("--checkpoint needs an id such as v1; run: roost checkpoint list %s", m.Name())
			}
			options.Names = names
			copies, err := working("Forking "+m.Name(), func() ([]client.MachineInfo, error) { return m.Fork(watch.context(cmd), options) })
			if err != nil {
				return err
			}
			watch.print(cmd)
			result := make([]timedMachine, len(copies))
			for i, info := range copies {
				result[i] = timedMachine{info, watch.timing}
			}
			return done(cmd, result, "Forked %s into %s.", m.Name(), strings.Join(names, ", "))
		}),
	}
	cmd.Flags().BoolVar(&options.DiskOnly, "disk-only", false, "boot the copies from the disk, without the source's processes")
	cmd.Flags().StringVar(&options.Checkpoint, "checkpoint", "", "copy the checkpoint with this `id`, and not the machine as it is")
	watch.addTo(cmd)
	return withJSON(cmd)
}
