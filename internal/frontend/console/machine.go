package console

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/fault"
)

// one is the path of a machine.
const one = "/machines/{name}"

// move takes a machine to another state.
type move struct {
	segment, title, icon, outcome string
	from                          []client.State
	do                            func(*client.Machine, context.Context) (client.MachineInfo, error)
	// warning is set if the move must be confirmed.
	warning string
}

var moves = []move{
	{"wake", "Wake", "play", "is running", []client.State{client.Paused, client.Hibernated, client.Stopped}, (*client.Machine).Wake, ""},
	{"pause", "Pause", "pause", "is paused", []client.State{client.Running}, (*client.Machine).Pause, ""},
	{"hibernate", "Hibernate", "moon", "is hibernated", []client.State{client.Running, client.Paused}, (*client.Machine).Hibernate, ""},
	{
		"restart", "Restart", "restart", "has restarted", []client.State{client.Running, client.Paused, client.Hibernated}, (*client.Machine).Restart,
		"Its processes end, and its services start again. Its disk stays as it is.",
	},
	{
		"stop", "Stop", "stop", "is stopped", []client.State{client.Running, client.Paused, client.Hibernated}, (*client.Machine).Stop,
		"Its processes end. Its disk stays as it is, and its next use boots it.",
	},
}

func movesFrom(state client.State) []move {
	return slices.DeleteFunc(slices.Clone(moves), func(m move) bool { return !slices.Contains(m.from, state) })
}

func (c *console) machineRoutes() []route {
	routes := []route{
		{"GET " + one, tab("", overview)},
		{"GET " + one + "/heading", part(machineHeading)},
		{"GET " + one + "/fork", part(forkDialog)},
		{"POST " + one + "/fork", forkMachine},
		{"GET " + one + "/destroy", part(destroyDialog)},
		{"POST " + one + "/destroy", destroyMachine},
	}
	for _, m := range moves {
		routes = append(routes, route{"POST " + one + "/" + m.segment, m.serve})
	}
	return routes
}

// tab serves one of machineTabs, under the machine's heading. So does an error of draw's.
func tab(segment string, draw func(request, client.MachineInfo) (templ.Component, error)) handler {
	return func(w http.ResponseWriter, r request) error {
		m, err := r.machine().Info(r.Context())
		if err != nil {
			return err
		}
		content, err := draw(r, m)
		status := http.StatusOK
		if err != nil {
			p := r.explain(err)
			content, status = problemCard(p), p.status
		}
		return showAs(w, r, status, machinePage(r, m, segment, content))
	}
}

// part serves a dialog, or a part of a page, that needs only a machine's description.
func part(draw func(request, client.MachineInfo) templ.Component) handler {
	return func(w http.ResponseWriter, r request) error {
		m, err := r.machine().Info(r.Context())
		if err != nil {
			return err
		}
		return show(w, r, draw(r, m))
	}
}

// machineHeader names the machine that the visitor had before them when they began an action.
const machineHeader = "Roost-Machine"

// mark is the value of data-machine-mark, which the script sends as machineHeader.
func mark(m client.MachineInfo) string { return m.Name + " " + m.ID }

// sameMachine keeps a form from acting on a later machine of the name that it was opened for.
func sameMachine(h handler) handler {
	return func(w http.ResponseWriter, r request) error {
		if name, id, ok := strings.Cut(r.Header.Get(machineHeader), " "); ok && name == r.PathValue("name") {
			m, err := r.machine().Info(r.Context())
			if err != nil {
				return err
			}
			if m.ID != id {
				return fault.New(fault.Conflict, "the machine that this was meant for is gone, and another is now called %s; "+
					"nothing was done, so load the page again and look first", name)
			}
		}
		return h(w, r)
	}
}

// machinePath returns the path of a page of the machine in the request's path.
func (r request) machinePath(segments ...string) string {
	return strings.TrimSuffix(r.path(append([]string{"machines", r.PathValue("name")}, segments...)...), "/")
}

func (m move) serve(w http.ResponseWriter, r request) error {
	info, err := m.do(r.machine(), r.Context())
	if err != nil {
		return err
	}
	return done(w, info.Name+" "+m.outcome+".")
}

func forkMachine(w http.ResponseWriter, r request) error {
	f := r.form()
	copies, err := r.machine().Fork(r.Context(), client.ForkOptions{Names: f.words("names"), DiskOnly: f.checked("disk_only")})
	if err != nil {
		return err
	}
	if len(copies) == 1 {
		return goTo(w, r.path("machines", copies[0].Name), "Forked "+r.PathValue("name")+" into "+copies[0].Name+".")
	}
	return goTo(w, r.path("machines"), fmt.Sprintf("Forked %s into %d copies.", r.PathValue("name"), len(copies)))
}

func destroyMachine(w http.ResponseWriter, r request) error {
	m := r.machine()
	if r.form().text("confirm") != m.Name() {
		return fault.New(fault.Invalid, "type the machine's name, %s, to destroy it", m.Name())
	}
	if err := m.Destroy(r.Context()); err != nil {
		return err
	}
	return goTo(w, r.path("machines"), "Destroyed "+m.Name()+".")
}

var toneByState = map[client.State]string{client.Running: "good", client.Paused: "warn", client.Hibernated: "info", client.Unreachable: "bad"}
