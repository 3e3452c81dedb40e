package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func volumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "volume",
		Aliases: []string{"volumes"},
		Short:   "Manage disks that outlive machines",
		Long:    "Manage disks that outlive machines. A volume has one writer or many readers.",
		Example: `  roost volume create data
  roost create web --volume data:/data
  roost volume detach web data --restart
  roost volume attach report data:/data:ro --restart`,
	}
	asGroup(cmd)
	cmd.AddCommand(volumeCreateCommand(), volumeListCommand(), volumeInfoCommand(), volumeAttachCommand(), volumeDetachCommand(), volumeDeleteCommand())
	return cmd
}

// onVolume makes the body of a command whose argument names a volume.
func onVolume(run func(cmd *cobra.Command, c *client.Client, name string) error) func(*cobra.Command, []string) error {
	return onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
		return run(cmd, c, args[0])
	})
}

func volumeCreateCommand() *cobra.Command {
	var options client.VolumeOptions
	cmd := &cobra.Command{
		Use:   "create VOLUME",
		Short: "Create an empty volume",
		Long: `Create an empty volume.

A name has letters, digits, hyphens and underscores.`,
		Example: `  roost volume create data
  roost volume create models --size 500G`,
		Args:              takes("VOLUME"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onVolume(func(cmd *cobra.Command, c *client.Client, name string) error {
			v, err := working("Creating "+name, func() (client.Volume, error) { return c.CreateVolume(cmd.Context(), name, options) })
			if err != nil {
				return err
			}
			return done(cmd, v, "Created volume %s (%s). To use it: roost create NAME --volume %[1]s:/data", v.Name, formatSize(v.SizeBytes))
		}),
	}
	cmd.Flags().Var((*sizeFlag)(&options.SizeBytes), "size", "how much it can hold (default 100G); only what is written takes space")
	cmd.Flags().StringVar(&options.Near, "near", "", "in a cluster, put it on the node of this `machine`")
	addPlacementFlags(cmd, &options.Region, &options.Node)
	return withJSON(cmd)
}

func volumeListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the volumes",
		Example: `  roost volume list`,
		Args:    takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			volumes, err := c.Volumes(cmd.Context())
			if err != nil {
				return err
			}
			header := []string{"NAME", "SIZE", "USED", "ISOLATION", "MACHINES", "CREATED"}
			if len(volumes) > 0 && volumes[0].Node != "" {
				header = append(header, "NODE")
			}
			return showList(cmd, volumes, "No volumes. To make one: roost volume create VOLUME", header, func(v client.Volume) []string {
				return []string{v.Name, formatSize(v.SizeBytes), formatSize(v.UsedBytes), volumeIsolation(v), volumeMachines(v), formatAge(v.Created), v.Node}[:len(header)]
			})
		}),
	})
}

func volumeIsolation(v client.Volume) string {
	if v.VMOnly {
		return string(client.VM)
	}
	return "any"
}

func volumeMachines(v client.Volume) string {
	if len(v.Users) == 0 {
		return "-"
	}
	names := make([]string, len(v.Users))
	for i, u := range v.Users {
		if names[i] = u.Machine; u.ReadOnly {
			names[i] += ":ro"
		}
	}
	return strings.Join(slices.Compact(names), ",")
}

func volumeInfoCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:               "info VOLUME",
		Short:             "Describe a volume, and the machines that hold it",
		Example:           `  roost volume info data`,
		Args:              takes("VOLUME"),
		ValidArgsFunction: completeVolume,
		RunE: onVolume(func(cmd *cobra.Command, c *client.Client, name string) error {
			v, err := c.Volume(cmd.Context(), name)
			if err != nil {
				return err
			}
			rows := [][]string{
				{"Name:", v.Name}, {"Size:", formatSize(v.SizeBytes)}, {"Used:", formatSize(v.UsedBytes)}, {"Isolation:", volumeIsolation(v)},
			}
			for _, u := range v.Users {
				rows = append(rows, []string{"Machine:", describeAttachment(u.Machine, u.Attachment)})
			}
			if v.ClonedFrom != "" {
				rows = append(rows, []string{"Cloned from:", v.ClonedFrom})
			}
			rows = append(rows, []string{"Created:", formatTime(v.Created)}, []string{"ID:", v.ID})
			return show(cmd, v, func(w io.Writer) error { return writeTable(w, rows) })
		}),
	})
}

func volumeDeleteCommand() *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:     "delete VOLUME",
		Aliases: []string{"rm"},
		Short:   "Delete a volume that no machine holds, with its files",
		Long: `Delete a volume that no machine holds, with its files.

On a terminal it asks first.`,
		Example:           `  roost volume delete data`,
		Args:              takes("VOLUME"),
		ValidArgsFunction: completeVolume,
		RunE: onVolume(func(cmd *cobra.Command, c *client.Client, name string) error {
			if !force && isTerminal(os.Stdin) {
				if err := confirmVolumeDelete(cmd, c, name); err != nil {
					return err
				}
			}
			if err := c.DeleteVolume(cmd.Context(), name); err != nil {
				return err
			}
			return done(cmd, struct {
				Deleted string `json:"deleted"`
			}{name}, "Deleted volume %s.", name)
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "do not ask first")
	return withJSON(cmd)
}

func confirmVolumeDelete(cmd *cobra.Command, c *client.Client, name string) error {
	v, err := c.Volume(cmd.Context(), name)
	if err != nil {
		return err
	}
	if len(v.Users) > 0 {
		return fmt.Errorf("volume %q is in use by %s, so it cannot be deleted; first run: roost volume detach %s %[1]s --restart", name, volumeMachines(v), v.Users[0].Machine)
	}
	if !agrees(cmd, "Delete volume %s, with all its files?", v.Name) {
		return errors.New("nothing was deleted")
	}
	return nil
}

func completeVolume(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return suggestVolumes(cmd, typed, "", func(client.Volume) bool { return true }), cobra.ShellCompDirectiveNoFileComp
}

// suggestVolumes gives each fitting name with a suffix. Any failure means no suggestions.
func suggestVolumes(cmd *cobra.Command, typed, suffix string, fits func(client.Volume) bool) (found []string) {
	c, err := connect(cmd)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	volumes, _ := c.Volumes(ctx)
	for _, v := range volumes {
		if strings.HasPrefix(v.Name, typed) && safeWord(v.Name) && fits(v) {
			found = append(found, cobra.CompletionWithDesc(v.Name+suffix, formatSize(v.SizeBytes)))
		}
	}
	return found
}
