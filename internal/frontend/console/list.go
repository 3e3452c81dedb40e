package console

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/roostvm/roost/client"
)

const listPageSize = 25

var states = []client.State{client.Running, client.Paused, client.Hibernated, client.Stopped}

func (c *console) listRoutes() []route {
	return []route{{"GET /machines", listMachines}, {"GET /new-machine", askNewMachine}, {"POST /machines", createMachine}}
}

// listing is one page of the machines that match a search.
type listing struct {
	search string
	state  client.State // or "" for all
	paging
	machines []client.MachineInfo
	// empty says that there is no machine at all.
	empty bool
	// tooLong says that the API has refused the search, so that nothing is listed.
	tooLong bool
	// byState counts those that the search leaves, and has their sum under "".
	byState map[client.State]int
}

type machineLister func(context.Context, client.MachinePageOptions) (client.MachinePage, error)

// newListing asks for no more machines than it shows. A page past the end gives the last.
func newListing(ctx context.Context, list machineLister, search string, state client.State, page int) (listing, error) {
	l := listing{search: search}
	if slices.Contains(states, state) {
		l.state = state
	}
	page = min(max(page, 1), math.MaxInt32/listPageSize)
	found, err := list(ctx, client.MachinePageOptions{Search: search, State: l.state, Skip: (page - 1) * listPageSize, Limit: listPageSize, Count: true})
	if search != "" && errors.Is(err, client.ErrInvalid) { // the other options are sound
		l.tooLong, l.paging = true, newPaging(0, listPageSize, 1)
		return l, nil
	} else if err != nil {
		return l, err
	}
	l.machines, l.byState = found.Machines, map[client.State]int{"": countMatching(found)}
	maps.Copy(l.byState, found.Matching)
	if l.paging = newPaging(l.byState[l.state], listPageSize, page); l.page < page {
		return newListing(ctx, list, search, state, l.page)
	}
	if l.byState[""] == 0 {
		found, err = list(ctx, client.MachinePageOptions{Limit: 1})
		l.empty = len(found.Machines) == 0
	}
	return l, err
}

func countMatching(page client.MachinePage) (total int) {
	for _, n := range page.Matching {
		total += n
	}
	return total
}

// path leads to the same search. It is "" for a page that there is not.
func (l listing) path(r request, state client.State, page int) string {
	if !l.has(page) {
		return ""
	}
	number := ""
	if page > 1 {
		number = strconv.Itoa(page)
	}
	return withQuery(r.path("machines"), "q", l.search, "state", string(state), "page", number)
}

func listMachines(w http.ResponseWriter, r request) error {
	f := r.form()
	l, err := newListing(r.Context(), r.api.ListMachinePage, f.text("q"), client.State(f.text("state")), f.count("page", "The page"))
	if err != nil {
		return err
	}
	if l.tooLong {
		return showAs(w, r, http.StatusBadRequest, listPage(r, l))
	}
	return show(w, r, listPage(r, l))
}

func askNewMachine(w http.ResponseWriter, r request) error {
	images, err := r.api.Images(r.Context())
	if err != nil {
		return err
	}
	return show(w, r, newMachineDialog(r, images))
}

func createMachine(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.MachineOptions{
		Image: f.text("image"), Isolation: client.Isolation(f.text("isolation")), Labels: f.words("labels"),
		CPUs: f.count("cpus", "CPUs"), MemoryBytes: f.size("memory", "Memory"), DiskBytes: f.size("disk", "Disk"),
	}
	if f.err != nil {
		return f.err
	}
	m, err := r.api.CreateMachine(r.Context(), f.text("name"), options)
	if err != nil {
		return err
	}
	return goTo(w, r.path("machines", m.Name), "Created "+m.Name+".")
}

func imageChoice(image client.Image) string {
	if image.Digest == "" {
		return image.Name + " (built first, which takes minutes)"
	}
	return image.Name
}

func stateTitle(state client.State) string {
	name := cmp.Or(string(state), "all")
	return strings.ToUpper(name[:1]) + name[1:]
}
