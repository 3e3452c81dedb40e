package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func moveCommand() *cobra.Command {
	var options client.MoveOptions
	cmd := withJSON(&cobra.Command{
		Use:        "move NAME",
		SuggestFor: []string{"migrate"},
		Short:      "Move a machine to another node of its region",
		Long: `Move a machine to another node of its region, with its memory, checkpoints and volumes.

It sleeps only while its memory and its latest writes are carried over, and its processes
go on. Requests wait for it meanwhile. This is for the operator of a cluster.`,
		Example: `  roost move web
  roost move web --to w2`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			items, err := working("Moving "+m.Name(), func() ([]client.Relocation, error) { return m.Move(cmd.Context(), options) })
			if err != nil {
				return err
			}
			return show(cmd, items, func(io.Writer) error {
				for _, item := range items {
					notef(cmd, "%s", describeRelocation(item, item.Name))
				}
				return nil
			})
		}),
	})
	flags := cmd.Flags()
	flags.StringVar(&options.To, "to", "", "the `node` to go to (default: the one with the most free memory)")
	flags.BoolVar(&options.Together, "together", false, "also move the machines that read the same volumes")
	flags.BoolVar(&options.Stop, "stop", false, "if its memory cannot be saved, shut it down and boot it there")
	return cmd
}

func describeRelocation(r client.Relocation, name string) string {
	text := fmt.Sprintf("The %s %s", r.Kind, name)
	switch {
	case r.Problem != "":
		return fmt.Sprintf("%s stays on %s: %s", text, r.Node, r.Problem)
	case r.Node == "":
		text += " is deleted"
	case r.State != "":
		text += fmt.Sprintf(" is %s on %s", r.State, r.Node)
	default:
		text += " is on " + r.Node
	}
	if r.Note != "" {
		return text + ": " + r.Note
	}
	return text + "."
}

// emptyNode reports each item of a drain or a failover, and fails if any has stayed.
func emptyNode(cmd *cobra.Command, node string, run func(client.RelocationProgress) ([]client.Relocation, error)) error {
	count, stayed := 0, 0
	items, err := run(func(item client.Relocation, total int) {
		if count++; item.Problem != "" {
			stayed++
		}
		notef(cmd, "[%d/%d] %s", count, total, describeRelocation(item, item.Org+"/"+item.Name))
	})
	if err != nil {
		return err
	} else if stayed == 0 {
		return done(cmd, items, "%s has nothing left. To take it out of the cluster, run: roost node remove %[1]s", node)
	}
	return errors.Join(show(cmd, items, func(io.Writer) error { return nil }), fmt.Errorf("%s still has %d of %d; see above for why, and then run this again", node, stayed, count))
}

func nodeDrainCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:        "drain NODE",
		SuggestFor: []string{"evacuate", "cordon"},
		Short:      "Close a node to new machines, and move all that it has to others",
		Long: `Close a node to new machines, and move its machines, volumes and images to others.

Processes go on, except in a machine whose memory cannot be saved, which is shut down and
boots again. What cannot go is reported and stays. A drain may be interrupted and repeated.`,
		Example: `  roost node drain w1
  roost node drain w1 --json`,
		Args: takes("NODE"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			return emptyNode(cmd, args[0], func(progress client.RelocationProgress) ([]client.Relocation, error) {
				return c.DrainNode(cmd.Context(), args[0], progress)
			})
		}),
	})
}

func nodeUndrainCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:        "undrain NODE",
		SuggestFor: []string{"uncordon"},
		Short:      "Open a drained node to new machines again",
		Example:    `  roost node undrain w1`,
		Args:       takes("NODE"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			if err := c.UndrainNode(cmd.Context(), args[0]); err != nil {
				return err
			}
			return done(cmd, struct {
				Name string `json:"name"`
			}{args[0]}, "%s takes machines again. To bring one back, run: roost move NAME --to %[1]s", args[0])
		}),
	})
}

func nodeFailoverCommand() *cobra.Command {
	var options client.FailoverOptions
	var force bool
	cmd := withJSON(&cobra.Command{
		Use:   "failover NODE",
		Short: "Restart the machines of a node that is down elsewhere, from their last backups",
		Long: `Restart the machines of a node that is down elsewhere, from their last backups.

They lose their processes, and what was written since. If the node returns, its newer disks
are kept as checkpoints. What has no backup waits for it, unless you add --discard.`,
		Example: `  roost node failover w1
  roost node failover w1 --discard --force`,
		Args: takes("NODE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			c, err := connect(cmd)
			if err == nil && !force {
				err = confirmFailover(cmd, args[0], options.Discard)
			}
			if err != nil {
				return err
			}
			return emptyNode(cmd, args[0], func(progress client.RelocationProgress) ([]client.Relocation, error) {
				options.Progress = progress
				return c.FailNodeOver(cmd.Context(), args[0], options)
			})
		},
	})
	cmd.Flags().BoolVar(&options.Discard, "discard", false, "delete the machines, volumes and images that have no backup, for good")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask")
	return cmd
}

func confirmFailover(cmd *cobra.Command, node string, discard bool) error {
	deed := "put the machines of " + node + " back to their last backups"
	if discard {
		deed += ", and delete for good all that has none"
	}
	if !isTerminal(os.Stdin) {
		return fmt.Errorf("there is no terminal to ask on; to %s, add --force", deed)
	}
	if !agrees(cmd, "Really %s?", deed) {
		return errors.New("nothing was changed")
	}
	return nil
}

func describeFailover(f *client.Failover) string {
	if f == nil {
		return ""
	}
	text := fmt.Sprintf("%s, from %s, to the backup of %s; ", formatAge(f.Time), f.From, formatTime(f.Backup))
	if f.Missing == "" {
		return text + "nothing is missing"
	}
	if text += "may be missing: " + f.Missing; len(f.Salvaged) > 0 {
		text += "; since brought back as checkpoints: " + strings.Join(f.Salvaged, ", ")
	}
	return text
}
