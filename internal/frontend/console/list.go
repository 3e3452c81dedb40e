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
	// page counts from 1.
	page, pages int
	machines    []client.MachineInfo
	// total counts all machines, matching those that the search and the state leave,
	// and byState those that the search leaves.
	total, matching int
	byState         map[client.State]int
}

// newListing keeps page within those that there are.
func newListing(all []client.MachineInfo, search string, state client.State, page int) listing {
	l := listing{search: search, total: len(all), byState: map[client.State]int{}}
	if slices.Contains(states, state) {
		l.state = state
	}
	words := strings.Fields(strings.ToLower(search))
	for _, m := range all {
		text := strings.ToLower(m.Name + " " + m.Image + " " + strings.Join(m.Labels, " "))
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) }) {
			continue
		}
		l.byState[m.State]++
		l.byState[""]++
		if l.state == "" || m.State == l.state {
			l.machines = append(l.machines, m)
		}
	}
	l.matching = len(l.machines)
	l.pages = max(1, (l.matching+listPageSize-1)/listPageSize)
	l.page = min(max(page, 1), l.pages)
	l.machines = l.machines[l.skipped():min(l.skipped()+listPageSize, l.matching)]
	return l
}

func (l listing) skipped() int { return (l.page - 1) * listPageSize }

// path leads to the same search. It is "" for a page that there is not.
func (l listing) path(r request, state client.State, page int) string {
	if page < 1 || page > l.pages {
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
