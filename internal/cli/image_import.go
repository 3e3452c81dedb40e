package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func imageImportCommand() *cobra.Command {
	var options client.ImportOptions
	cmd := withJSON(&cobra.Command{
		Use:   "import FILE",
		Short: "Make an image from an OCI or Docker archive",
		Long: `Make an image from an OCI or Docker archive, which may be compressed with gzip,
zstd, xz or bzip2. With - as FILE, the archive is read from standard input.`,
		Example: `  roost image import app.tar.gz
  docker save app:1 | roost image import - --name app
  roost image import all.tar --select app:1`,
		Args: takes("FILE"),
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseFile(cmd, args[0]); err != nil {
				return err
			}
			c, err := connect(cmd)
			if err != nil {
				return err
			}
			archive, err := openArchive(args[0])
			if err != nil {
				return err
			}
			defer archive.Close()
			options.Progress = progressOf(cmd)
			img, err := c.ImportImage(cmd.Context(), newTransfer(archive, options.Progress, "Sent", 0), options)
			if err != nil {
				return err
			}
			return imageReady(cmd, img)
		},
	})
	cmd.Flags().StringVar(&options.Name, "name", "", "name of the new image (default its name in the archive)")
	cmd.Flags().StringVar(&options.Select, "select", "", "name or id of the image to take from an archive of several")
	return cmd
}

func openArchive(path string) (*os.File, error) {
	if path == "-" {
		if isTerminal(os.Stdin) {
			return nil, usagef("standard input is a terminal; pipe an archive in, or name a file")
		}
		return os.Stdin, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a directory; for an OCI layout, run: tar -C %[1]s -c . | roost image import -", path)
	}
	return os.Open(path)
}
