package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "image",
		Aliases: []string{"images"},
		Short:   "Make, list and delete the images that machines start from",
		Example: `  roost image list
  roost create web --image dev`,
	}
	asGroup(cmd)
	cmd.AddCommand(imagePullCommand(), imageImportCommand(), imageBuildCommand())
	cmd.AddCommand(imageListCommand(), imageInfoCommand())
	cmd.AddCommand(imageSaveCommand(), imageDeleteCommand())
	return cmd
}

// imageReady reports an image that a command has made.
func imageReady(cmd *cobra.Command, img client.Image) error {
	return done(cmd, img, "Image %s is ready. To use it: roost create NAME --image %[1]s", img.Name)
}

func imageListCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List images",
		Example: `  roost image list`,
		Args:    takes(),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, _ []string) error {
			images, err := c.Images(cmd.Context())
			if err != nil {
				return err
			}
			return showList(cmd, images, "No images.", []string{"NAME", "SIZE", "CREATED", "MACHINES", "SOURCE"}, func(img client.Image) []string {
				size, created := "-", "not yet"
				if img.Digest != "" {
					size, created = formatSize(img.Bytes), formatAge(img.Created)
				}
				return []string{img.Name, size, created, strconv.Itoa(len(img.Machines)), imageSource(img)}
			})
		}),
	})
}

func imageSource(img client.Image) string {
	source := img.Source
	if img.Template != nil && img.Template.Memory {
		source += ", with memory"
	}
	if img.Default {
		source += " (default)"
	}
	return source
}

func imageInfoCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "info IMAGE",
		Short:   "Describe an image",
		Example: `  roost image info base`,
		Args:    takes("IMAGE"),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, args []string) error {
			img, err := c.Image(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return show(cmd, img, func(w io.Writer) error { return writeTable(w, imageRows(img)) })
		}),
	})
}

func imageRows(img client.Image) (rows [][]string) {
	add := func(label, value string) {
		if value != "" {
			rows = append(rows, []string{label + ":", value})
		}
	}
	add("Name", img.Name)
	add("Source", imageSource(img))
	add("Digest", cmp.Or(img.Digest, "none; it is built on first use, or by: roost image build "+img.Name))
	if img.Digest != "" {
		add("Size", formatSize(img.Bytes))
		add("Created", formatTime(img.Created))
	}
	if t := img.Template; t != nil {
		add("Base", t.Base)
		add("Isolation", string(t.Isolation))
		add("CPUs", strconv.Itoa(t.CPUs))
		add("Memory", formatSize(t.MemoryBytes))
		add("Disk", formatSize(t.DiskBytes))
	}
	add("User", img.Config.User)
	add("Directory", img.Config.WorkDir)
	for _, pair := range img.Config.Env {
		add("Env", pair)
	}
	if hosts := img.Config.PackageHosts; len(hosts) > 0 {
		add("Package hosts", strings.Join(hosts, " "))
	}
	if len(img.Config.Entrypoint) > 0 {
		add("Entrypoint", fmt.Sprintf("%q (not run)", img.Config.Entrypoint))
	}
	if len(img.Config.Cmd) > 0 {
		add("Command", fmt.Sprintf("%q (not run)", img.Config.Cmd))
	}
	add("Machines", strings.Join(img.Machines, ", "))
	return rows
}

func imageDeleteCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:     "delete IMAGE...",
		Aliases: []string{"rm"},
		Short:   "Delete images that no machine or template uses",
		Example: `  roost image delete web-ready alpine:3.20`,
		Args:    takes("IMAGE..."),
		RunE: onServer(func(cmd *cobra.Command, c *client.Client, names []string) error {
			return deleteEach(cmd, names, c.DeleteImage)
		}),
	})
}

// completeImage suggests images, other than those that args has.
func completeImage(cmd *cobra.Command, args []string, typed string) (found []string, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	if c, err := connect(cmd); err == nil {
		images, _ := c.Images(ctx) // a failure means no suggestions
		for _, img := range images {
			if strings.HasPrefix(img.Name, typed) && !slices.Contains(args, img.Name) && safeWord(imagePunctuation.Replace(img.Name)) {
				found = append(found, cobra.CompletionWithDesc(img.Name, plain(imageSource(img))))
			}
		}
	}
	return found, cobra.ShellCompDirectiveNoFileComp
}

// imagePunctuation is what an image's name may have beyond a safe word.
var imagePunctuation = strings.NewReplacer("/", "", ":", "", "@", "")

func completeImageFlag(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	return completeImage(cmd, nil, typed)
}
