package cli

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func checkpointDiffCommand() *cobra.Command {
	var options client.DiffOptions
	cmd := &cobra.Command{
		Use:   "diff NAME A [B]",
		Short: "List the paths that changed between two checkpoints",
		Long: `List the paths that were added, modified or deleted from checkpoint A to
checkpoint B. Without B, compare A with the machine as it is now.

Contents, type, mode, owner and extended attributes count as changes; times do
not. The machine is not woken.`,
		Example: `  roost checkpoint diff web v1
  roost checkpoint diff web v1 v2 --path /home/sprite/site`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 2 {
				return takes("NAME", "A", "B")(cmd, args)
			}
			return takes("NAME", "A")(cmd, args)
		},
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, ids []string) error {
			if len(ids) > 1 {
				options.To = ids[1]
			}
			diff, err := working("Comparing "+m.Name(), func() (client.Diff, error) { return m.DiffCheckpoint(cmd.Context(), ids[0], options) })
			if err != nil {
				return err
			}
			return show(cmd, diff, func(w io.Writer) error { return writeDiff(cmd, w, diff) })
		}),
	}
	cmd.Flags().StringVar(&options.Path, "path", "", "compare only this absolute `path` and what is below it")
	cmd.Flags().IntVar(&options.Limit, "limit", 0, "list at most `N` paths (default 100000)")
	return withJSON(cmd)
}

func writeDiff(cmd *cobra.Command, w io.Writer, diff client.Diff) error {
	lines := bufio.NewWriter(w)
	for _, change := range diff.Changes {
		fmt.Fprintf(lines, "%-8s  %s\n", plain(string(change.Kind)), changedPath(change))
	}
	err := lines.Flush()
	if diff.Truncated {
		notef(cmd, "Only the first %d changes are listed. To see others, narrow the comparison with --path.", len(diff.Changes))
	} else if len(diff.Changes) == 0 {
		notef(cmd, "No changes.")
	}
	return err
}

// changedPath ends a directory with a slash, and quotes a path that could steer
// a terminal or be misread.
func changedPath(change client.PathChange) string {
	path := change.Path
	if change.RawPath != nil {
		path = string(change.RawPath)
	}
	if change.Type == "directory" && path != "/" {
		path += "/"
	}
	if quoted := strconv.Quote(path); quoted != `"`+path+`"` || strings.HasSuffix(path, " ") {
		return quoted
	}
	return path
}
