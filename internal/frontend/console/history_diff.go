package console

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/console/ui"
)

const shownChanges = 500

// diffView is a comparison, or why there is none, and what else could be compared.
type diffView struct {
	client.Diff
	under   string
	points  []ui.Option
	problem *problem
}

func (r request) diffPath(from, to string) string {
	return withQuery(r.machinePath("history", "diff"), "from", from, "to", to)
}

func showDiff(r request, _ client.MachineInfo) (templ.Component, error) {
	h, err := r.machine().History(r.Context())
	if err != nil {
		return nil, err
	}
	f := r.form()
	v := diffView{under: f.text("path"), points: []ui.Option{{Value: client.Current, Text: "Now"}}}
	for _, c := range slices.Backward(h.Checkpoints) {
		text := c.ID
		if c.Comment != "" {
			text += fmt.Sprintf(" · %.60s", legible(c.Comment, '\n', '\r', '\t'))
		}
		v.points = append(v.points, ui.Option{Value: c.ID, Text: text})
	}
	from, to := cmp.Or(f.text("from"), h.Head, client.Current), cmp.Or(f.text("to"), client.Current)
	if v.Diff, err = r.machine().DiffCheckpoint(r.Context(), from, client.DiffOptions{To: to, Path: v.under, Limit: shownChanges}); err != nil {
		v.From, v.To, v.problem = from, to, new(r.explain(err)) // beside the form, which may be what needs changing
	}
	return diffTab(r, v), nil
}

func (v diffView) title() string {
	name := func(id string) string {
		if id == client.Current {
			return "now"
		}
		return id
	}
	return "From " + name(v.From) + " to " + name(v.To)
}

func (v diffView) summary() string {
	count := map[client.ChangeKind]int{}
	for _, c := range v.Changes {
		count[c.Kind]++
	}
	text := fmt.Sprintf("%d added · %d changed · %d deleted", count[client.Added], count[client.Modified], count[client.Deleted])
	if v.Truncated {
		text += ", in the first " + strconv.Itoa(len(v.Changes))
	}
	return text
}

var looksByChange = map[client.ChangeKind]struct{ tone, word string }{
	client.Added: {"good", "Added"}, client.Modified: {"warn", "Changed"}, client.Deleted: {"bad", "Deleted"},
}

// splitChange writes out what a path's own characters would hide.
func splitChange(c client.PathChange) (dir, name string) {
	text := legible(c.Path)
	if c.RawPath != nil {
		text = strconv.Quote(string(c.RawPath))
		text = text[1 : len(text)-1]
	}
	if dir, name = path.Split(text); c.Type == "directory" && name != "" {
		name += "/"
	}
	return dir, name
}
