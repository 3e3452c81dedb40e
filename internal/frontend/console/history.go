package console

import (
	"fmt"
	"net/http"
	"strconv"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/frontend/console/tree"
)

const historyPageSize = 50

func (c *console) historyRoutes() []route {
	const history, point = one + "/history", one + "/history/{id}"
	return []route{
		{"GET " + history, tab("history", showHistory)},
		{"GET " + history + "/diff", tab("history", showDiff)},
		{"GET " + history + "/new", part(checkpointDialog)},
		{"POST " + history, createCheckpoint},
		{"GET " + point + "/restore", askAboutPoint(restoreDialog)},
		{"POST " + point + "/restore", restoreCheckpoint},
		{"GET " + point + "/fork", askAboutPoint(forkPointDialog)},
		{"POST " + point + "/fork", forkPoint},
		{"POST " + point + "/delete", deleteCheckpoint},
	}
}

// historyView is one page of a machine's tree.
type historyView struct {
	client.History
	machine client.MachineInfo
	// checkpoints and forks are by the ids of their nodes.
	checkpoints map[string]client.Checkpoint
	forks       map[string]client.Fork
	// open has the folds that have been opened.
	open []string
	rows []tree.Row
	paging
}

func newHistoryView(m client.MachineInfo, h client.History, open []string, page int) historyView {
	v := historyView{History: h, machine: m, open: open, checkpoints: map[string]client.Checkpoint{}, forks: map[string]client.Fork{}}
	var nodes []tree.Node
	for _, c := range h.Checkpoints {
		v.checkpoints[c.ID] = c
		nodes = append(nodes, tree.Node{ID: c.ID, Parent: c.Parent, Routine: c.OnSleep})
	}
	nodes = append(nodes, tree.Node{ID: client.Current, Parent: h.Head})
	for _, f := range h.Forks {
		id := "fork-" + f.Name // a fork may be called v1
		v.forks[id] = f
		nodes = append(nodes, tree.Node{ID: id, Parent: f.After, Before: f.Before, Copy: true})
	}
	v.paging, v.rows = pageOf(tree.Lay(nodes, client.Current, open), historyPageSize, page)
	return v
}

// path leads to a page of the same tree. It is "" for a page that there is not.
func (v historyView) path(r request, page int) string {
	if !v.has(page) {
		return ""
	}
	var query []string
	if page > 1 {
		query = append(query, "page", strconv.Itoa(page))
	}
	for _, id := range v.open {
		query = append(query, "open", id)
	}
	return withQuery(r.machinePath("history"), query...)
}

func showHistory(r request, m client.MachineInfo) (templ.Component, error) {
	h, err := r.machine().History(r.Context())
	if err != nil {
		return nil, err
	}
	f := r.form()
	return historyTab(r, newHistoryView(m, h, f.values["open"], f.count("page", "The page"))), nil
}

// forkPlace says in words what the picture shows of where a fork left.
func forkPlace(checkpoint, after string) string {
	switch {
	case checkpoint != "":
		return " at " + checkpoint
	case after != "":
		return " after " + after
	}
	return ""
}

// askAboutPoint serves a dialog for a checkpoint.
func askAboutPoint(draw func(request, client.MachineInfo, client.Checkpoint) templ.Component) handler {
	return func(w http.ResponseWriter, r request) error {
		m, err := r.machine().Info(r.Context())
		if err != nil {
			return err
		}
		point, err := r.machine().Checkpoint(r.Context(), r.PathValue("id"))
		if err != nil {
			return err
		}
		return show(w, r, draw(r, m, point))
	}
}

// resumes reports whether a point's processes go on in a machine that starts from it.
func resumes(m client.MachineInfo, point client.Checkpoint) bool {
	return point.Memory && (point.ID == client.Current || len(m.Volumes) == 0)
}

func createCheckpoint(w http.ResponseWriter, r request) error {
	f := r.form()
	if f.err != nil {
		return f.err
	}
	c, err := r.machine().CreateCheckpoint(r.Context(), client.CheckpointOptions{Comment: f.text("comment"), Memory: f.checked("memory")})
	if err != nil {
		return err
	}
	return goTo(w, r.machinePath("history"), "Saved "+c.ID+".")
}

func restoreCheckpoint(w http.ResponseWriter, r request) error {
	undo, err := r.machine().Restore(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	return goTo(w, r.machinePath("history"), fmt.Sprintf("Restored %s. To undo that, restore %s.", r.PathValue("id"), undo.ID))
}

func forkPoint(w http.ResponseWriter, r request) error {
	f, source := r.form(), r.PathValue("id")
	if f.err != nil {
		return f.err
	}
	copies, err := r.machine().Fork(r.Context(), client.ForkOptions{Names: f.words("names"), DiskOnly: f.checked("disk_only"), Checkpoint: source})
	if err != nil {
		return err
	}
	made := copies[0].Name
	if len(copies) > 1 {
		made = fmt.Sprint(len(copies), " copies")
	}
	return done(w, "Forked "+source+" into "+made+".")
}

func deleteCheckpoint(w http.ResponseWriter, r request) error {
	if err := r.machine().DeleteCheckpoint(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return done(w, "Deleted "+r.PathValue("id")+".")
}
