package cli

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/roostvm/roost/client"
)

func historyCommand() *cobra.Command {
	return withJSON(&cobra.Command{
		Use:   "history NAME",
		Short: "List a machine's checkpoints and forks, and what each descends from",
		Example: `  roost history web
  roost history web --json | jq -r '.forks[].name'`,
		Args: takes("NAME"),
		RunE: onMachine(func(cmd *cobra.Command, m *client.Machine, _ []string) error {
			h, err := m.History(cmd.Context())
			if err != nil {
				return err
			}
			return show(cmd, h, func(w io.Writer) error {
				if h.Origin != nil {
					notef(cmd, "%s was forked from %s.", m.Name(), describeOrigin(*h.Origin))
				}
				return writeTable(w, historyRows(h))
			})
		}),
	})
}

func describeOrigin(o client.Origin) string {
	text := o.Name
	if o.Checkpoint != "" {
		text += " at " + o.Checkpoint
	} else if o.After != "" {
		text += " after " + o.After
	}
	if o.Destroyed {
		text += ", which has been destroyed"
	}
	return text
}

func historyRows(h client.History) [][]string {
	type entry struct {
		kind, name, parent string
		created            time.Time
		note               string
	}
	var entries []entry
	for _, c := range h.Checkpoints {
		entries = append(entries, entry{"checkpoint", c.ID, c.Parent, c.Created, c.Comment})
	}
	for _, f := range h.Forks {
		note := string(f.State)
		if f.Checkpoint != "" {
			note += ", a copy of " + f.Checkpoint
		}
		entries = append(entries, entry{"fork", f.Name, f.After, f.Created, note})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.created.Compare(b.created) })
	rows := [][]string{{"KIND", "NAME", "PARENT", "CREATED", "NOTE"}}
	for _, e := range entries {
		rows = append(rows, []string{e.kind, e.name, cmp.Or(e.parent, "-"), formatTime(e.created), e.note})
	}
	return append(rows, []string{"machine", client.Current, cmp.Or(h.Head, "-")})
}
