package cli

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

// parseMount reads VOLUME:PATH, with :ro or :rw after it or not.
func parseMount(text string) (client.Mount, error) {
	parts := append(strings.Split(text, ":"), "rw")
	if len(parts) < 3 || len(parts) > 4 || parts[0] == "" || !strings.HasPrefix(parts[1], "/") || parts[2] != "ro" && parts[2] != "rw" {
		return client.Mount{}, errors.New("it must be VOLUME:/PATH, or VOLUME:/PATH:ro to only read")
	}
	if strings.ContainsAny(parts[0], "/.~") {
		return client.Mount{}, errors.New("it must start with a volume's name, not a directory; to bring files in, use: roost cp")
	}
	return client.Mount{Volume: parts[0], Path: parts[1], ReadOnly: parts[2] == "ro"}, nil
}

// mountsFlag collects mounts.
type mountsFlag []client.Mount

func (m *mountsFlag) Set(text string) error {
	mount, err := parseMount(text)
	if err == nil {
		*m = append(*m, mount)
	}
	return err
}

func (m *mountsFlag) String() string { return "" }
func (m *mountsFlag) Type() string   { return "VOLUME:PATH[:ro]" }

func addVolumeFlag(cmd *cobra.Command, mounts *[]client.Mount) {
	cmd.Flags().Var((*mountsFlag)(mounts), "volume", "a volume to mount; may be repeated")
	_ = cmd.RegisterFlagCompletionFunc("volume", completeMount) // the flag exists
}

func completeMount(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return suggestVolumes(cmd, typed, ":/", func(client.Volume) bool { return true }), cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}

// afterMachine completes NAME as every command does, and what follows it with next.
func afterMachine(next cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return next(cmd, args, typed)
		}
		return complete(cmd, args, typed)
	}
}

const restartUsage = "restart the machine now, which ends its processes"

func volumeAttachCommand() *cobra.Command {
	var restart bool
	cmd := &cobra.Command{
		Use:   "attach NAME VOLUME:PATH[:ro]",
		Short: "Mount a volume in a machine, from its next boot on",
		Long: `Mount a volume in a machine, from its next boot on. The volume is locked at once.

For a volume that the machine has, this changes the path and the mode.`,
		Example: `  roost volume attach web data:/data --restart
  roost volume attach report data:/mnt/data:ro`,
		Args:              takes("NAME", "VOLUME:PATH"),
		ValidArgsFunction: afterMachine(completeMount),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			mount, err := parseMount(args[0])
			if err != nil {
				return usagef("%q is not a mount: %v", args[0], err)
			}
			info, err := m.AttachVolume(cmd.Context(), mount)
			mount.Path = path.Clean(mount.Path) // as the server has it
			if err == nil && restart && (waitsForBoot(info, mount.Volume) || info.State == client.Stopped) {
				info, err = restartForVolume(cmd, m)
			}
			switch {
			case err != nil:
				return err
			case waitsForBoot(info, mount.Volume):
				return done(cmd, info, "%s gets %s at its next boot. %s", m.Name(), describeMount(mount.Volume, mount), howToBoot(m.Name()))
			case info.State == client.Stopped:
				return done(cmd, info, "%s gets %s when it boots.", m.Name(), describeMount(mount.Volume, mount))
			}
			return done(cmd, info, "%s has %s.", m.Name(), describeMount(mount.Volume, mount))
		}),
	}
	cmd.Flags().BoolVar(&restart, "restart", false, restartUsage)
	return withJSON(cmd)
}

func volumeDetachCommand() *cobra.Command {
	var restart bool
	cmd := &cobra.Command{
		Use:   "detach NAME VOLUME",
		Short: "Take a volume from a machine, and keep its files",
		Long: `Take a volume from a machine, and keep its files.

A volume that is mounted stays mounted, and locked, until the machine stops or restarts.`,
		Example: `  roost volume detach web data --restart`,
		Args:    takes("NAME", "VOLUME"),
		ValidArgsFunction: afterMachine(func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			return suggestVolumes(cmd, typed, "", func(v client.Volume) bool {
				return slices.ContainsFunc(v.Users, func(u client.VolumeUser) bool { return u.Machine == args[0] })
			}), cobra.ShellCompDirectiveNoFileComp
		}),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			info, err := m.DetachVolume(cmd.Context(), args[0])
			if err == nil && restart && waitsForBoot(info, args[0]) {
				info, err = restartForVolume(cmd, m)
			}
			switch {
			case err != nil:
				return err
			case waitsForBoot(info, args[0]):
				return done(cmd, info, "%s keeps %s, mounted and locked, until its next stop or boot. %s", m.Name(), args[0], howToBoot(m.Name()))
			}
			return done(cmd, info, "Detached %s from %s.", args[0], m.Name())
		}),
	}
	cmd.Flags().BoolVar(&restart, "restart", false, restartUsage)
	return withJSON(cmd)
}

func restartForVolume(cmd *cobra.Command, m *client.Machine) (client.MachineInfo, error) {
	return working("Restarting "+m.Name(), func() (client.MachineInfo, error) { return m.Restart(cmd.Context()) })
}

func howToBoot(machine string) string {
	return "To boot it now, which ends its processes: roost restart " + machine
}

func waitsForBoot(info client.MachineInfo, volume string) bool {
	return slices.ContainsFunc(info.Volumes, func(a client.Attachment) bool { return a.Volume == volume && a.Pending != "" })
}

// describeMount puts the name of the volume, or of the machine, before the path.
func describeMount(name string, m client.Mount) string {
	if m.ReadOnly {
		return fmt.Sprintf("%s read-only at %s", name, m.Path)
	}
	return fmt.Sprintf("%s at %s", name, m.Path)
}

func describeAttachment(name string, a client.Attachment) string {
	return describeMount(name, a.Mount) + map[client.PendingChange]string{
		client.PendingAttach: " (from the next boot)", client.PendingDetach: " (until the next boot)",
	}[a.Pending]
}

func describeVolumes(info client.MachineInfo) string {
	texts := make([]string, len(info.Volumes))
	for i, a := range info.Volumes {
		texts[i] = describeAttachment(a.Volume, a)
	}
	return strings.Join(texts, ", ")
}

// noteKeptVolumes follows a destroy, since a fork's clones were made without anyone
// naming them.
func noteKeptVolumes(cmd *cobra.Command, destroyed client.MachineInfo) {
	var names []string
	for _, a := range destroyed.Volumes {
		names = append(names, a.Volume)
	}
	if slices.Sort(names); len(names) > 0 {
		notef(cmd, "Its volumes are kept: %s. To delete one: roost volume delete VOLUME", strings.Join(slices.Compact(names), ", "))
	}
}
