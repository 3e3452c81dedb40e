package cli

import (
	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func imageSaveCommand() *cobra.Command {
	var options client.SaveOptions
	cmd := &cobra.Command{
		Use:   "save NAME IMAGE",
		Short: "Make a machine the starting point of new ones",
		Long: `Save a machine as a template: an image that new machines start from. The machine
goes on as it was, and an image of that name is replaced.

The template has the machine's files, services, crontabs, variables, policies and
size. It has none of its volumes, checkpoints, labels or URL settings.`,
		Example: `  roost image save web web-ready
  roost image save web web-warm --memory
  roost create web-2 --image web-warm`,
		Args: takes("NAME", "IMAGE"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, args []string) error {
			img, err := working("Saving "+m.Name(), func() (client.Image, error) { return m.SaveImage(cmd.Context(), args[0], options) })
			if err != nil {
				return err
			}
			return imageReady(cmd, img)
		}),
	}
	cmd.Flags().BoolVar(&options.Memory, "memory", false, "start new machines with its processes running")
	return withJSON(cmd)
}

// noteBirth tells what the server could not do for a new machine, such as start a
// template's processes in it.
func noteBirth(cmd *cobra.Command, m *client.Machine) {
	events, _ := m.Events(cmd.Context()) // the machine is there, whatever becomes of this
	for _, e := range events {
		notef(cmd, "Note: %s.", e.Message)
	}
}
