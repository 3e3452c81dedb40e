package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/atomicfile"
	"github.com/roostvm/roost/internal/exportfile"
)

// exported is the result of an export.
type exported struct {
	Machine    string    `json:"machine"`
	Checkpoint string    `json:"checkpoint,omitempty"`
	Time       time.Time `json:"time"`
	File       string    `json:"file"`
	Bytes      int64     `json:"bytes"`
	Notes      []string  `json:"notes"`
}

func exportCommand() *cobra.Command {
	var (
		options client.ExportOptions
		output  string
		force   bool
	)
	cmd := withJSON(&cobra.Command{
		Use:   "export NAME",
		Short: "Save a machine as one file",
		Long: `Save a machine as one file, without stopping or waking it.

The file has the machine's image, files and settings, and so its secrets. It has no
memory, checkpoints or volumes. "roost import" takes it on any server.`,
		Example: `  roost export web
  roost export web --checkpoint v3 -o before-the-upgrade.roost
  roost export web -o - | ssh other-host roost import -`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			if cmd.Flags().Changed("checkpoint") && options.Checkpoint == "" || cmd.Flags().Changed("output") && output == "" {
				return usagef("--checkpoint and --output cannot be empty")
			}
			result := exported{Machine: m.Name(), File: cmp.Or(output, m.Name()+".roost")}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			err := writeOutput(cmd, result.File, force, func(w io.Writer) (err error) {
				if result.File == "-" {
					stop() // there is nothing to remove, and a full pipe would not heed it
					ctx = cmd.Context()
				}
				_, err = working("Exporting "+m.Name(), func() (any, error) { return nil, result.download(ctx, cmd, m, options, w) })
				return err
			})
			if err != nil && ctx.Err() != nil {
				return errors.New("the export was interrupted, and no file was made")
			} else if err != nil {
				return err
			}
			noteAll(cmd, result.Notes)
			if result.File == "-" {
				return done(cmd, result, "Exported %s (%s)", m.Name(), formatSize(result.Bytes))
			}
			return done(cmd, result, "Exported %s to %s (%s). To make a machine of it: roost import %[2]s NAME", m.Name(), result.File, formatSize(result.Bytes))
		}),
	})
	cmd.Flags().StringVarP(&output, "output", "o", "", "the `file` to write, or - for standard output (default NAME.roost)")
	cmd.Flags().StringVar(&options.Checkpoint, "checkpoint", "", "take the files of the checkpoint with this `id`")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace the file if it exists")
	return cmd
}

// download copies the export to w, and succeeds only if all of it has the right checksums.
func (e *exported) download(ctx context.Context, cmd *cobra.Command, m *client.Machine, options client.ExportOptions, w io.Writer) error {
	body, err := m.Export(ctx, options)
	if err != nil {
		return err
	}
	defer body.Close()
	received := newTransfer(body, overStatus{progressOf(cmd)}, "Received", 0)
	manifest, err := exportfile.Copy(w, received)
	e.Checkpoint, e.Time, e.Bytes, e.Notes = manifest.Checkpoint, manifest.Time, received.bytes, manifest.Notes()
	return err
}

// writeOutput has write fill standard output, or a file that appears only once it is whole.
func writeOutput(cmd *cobra.Command, path string, replace bool, write func(io.Writer) error) error {
	if path == "-" {
		if wantsJSON(cmd) {
			return usagef("--json and -o - both need standard output; leave one out")
		} else if isTerminal(os.Stdout) {
			return usagef("standard output is a terminal, and an export is not text; redirect it, or name a file with -o")
		}
		return write(cmd.OutOrStdout())
	}
	if err := refuseFile(cmd, path); err != nil {
		return err
	}
	if err := checkOutput(path, replace); err != nil {
		return err
	}
	file, err := atomicfile.CreateUnnamed(path, 0o600)
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, e.Err)
	} else if err != nil {
		return err
	}
	defer file.Discard()
	if err := write(file); err != nil {
		return err
	}
	if err := checkOutput(path, replace); err != nil { // it may have appeared meanwhile
		return err
	}
	return file.Commit()
}

func checkOutput(path string, replace bool) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file; name one with -o, or redirect the output of -o -", path)
	case !replace:
		return fmt.Errorf("%s exists; name another file with -o, or replace it with --force", path)
	}
	return nil
}

// noteAll prints a result's notes, unless they are in its JSON.
func noteAll(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		remark(cmd, "%s", plain(note))
	}
}

func importCommand() *cobra.Command {
	var options client.ImportMachineOptions
	cmd := withJSON(&cobra.Command{
		Use:   "import FILE [NAME]",
		Short: "Make a machine of a file from export",
		Long: `Make a machine of a file from "roost export", and boot it. With - as FILE, it is
read from standard input. Without NAME, the machine keeps the one that it had.

The machine's services and cron entries start to run. Its URL is private.`,
		Example: `  roost import web.roost
  roost import web.roost web-2 --isolation vm --memory 4G
  ssh other-host cat web.roost | roost import -`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 {
				return takes("FILE")(cmd, args)
			}
			return takes("FILE", "NAME")(cmd, args)
		},
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 {
				options.Name = args[1]
			}
			result, err := importFile(cmd, args[0], options)
			if err != nil {
				return err
			}
			noteAll(cmd, result.Notes)
			return done(cmd, result, "Imported %s (%s). For a shell in it: roost console %[1]s", result.Name, result.Isolation)
		},
	})
	flags := cmd.Flags()
	flags.StringVar((*string)(&options.Isolation), "isolation", "", "its `boundary`: vm or gvisor (default the server's)")
	flags.Var((*countFlag)(&options.CPUs), "cpus", "how many CPUs it may use (default the file's)")
	flags.Var((*sizeFlag)(&options.MemoryBytes), "memory", "its memory, such as 2G (default the file's)")
	flags.Var((*sizeFlag)(&options.DiskBytes), "disk", "its disk, such as 100G (default the file's)")
	addPlacementFlags(cmd, &options.Region, &options.Node)
	flags.BoolVar(&options.NoLabels, "no-labels", false, "leave out the file's labels, which may lead to connectors")
	return cmd
}

func importFile(cmd *cobra.Command, path string, options client.ImportMachineOptions) (none client.ImportedMachine, _ error) {
	if err := refuseFile(cmd, path); err != nil {
		return none, err
	}
	c, err := connect(cmd)
	if err != nil {
		return none, err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() && path != "-" {
		return none, fmt.Errorf("%s is a directory; name a file that roost export has written", path)
	}
	file, err := openArchive(path)
	if err != nil {
		return none, err
	}
	defer file.Close()
	var size int64
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	return working("Importing", func() (client.ImportedMachine, error) {
		return c.ImportMachine(cmd.Context(), newTransfer(file, overStatus{progressOf(cmd)}, "Sent", size), options)
	})
}
