package console

import (
	"cmp"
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
	// total counts all machines, and byState those that the search leaves.
	total   int
	byState map[client.State]int
}

func newListing(all []client.MachineInfo, search string, state client.State, page int) listing {
	l := listing{search: search, total: len(all), byState: map[client.State]int{}}
	if slices.Contains(states, state) {
		l.state = state
	}
	matches := searchFor(search)
	for _, m := range all {
		if !matches(m.Name, m.Image, strings.Join(m.Labels, " ")) {
			continue
		}
		l.byState[m.State]++
		l.byState[""]++
		if l.state == "" || m.State == l.state {
			l.machines = append(l.machines, m)
		}
	}
	l.paging, l.machines = pageOf(l.machines, listPageSize, page)
	return l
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
	all, err := r.api.ListMachines(r.Context(), client.ListOptions{})
	if err != nil {
		return err
	}
	f := r.form()
	return show(w, r, listPage(r, newListing(all, f.text("q"), client.State(f.text("state")), f.count("page", "The page"))))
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
