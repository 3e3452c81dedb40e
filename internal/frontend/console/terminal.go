package console

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
)

const (
	maxSessionsShown = 100
	hangUpGrace      = 2 * time.Second
)

func (c *console) terminalRoutes() []route {
	return []route{
		{"GET " + one + "/terminal", tab("terminal", drawTerminal)},
		{"GET " + one + "/terminal/socket", c.serveOwnTerminal},
		{"GET " + one + "/terminal/sessions", askSession},
		{"POST " + one + "/terminal/end", endSession},
	}
}

// terminalView is what the widget needs.
type terminalView struct {
	// Source is the path of a socket that serveTerminal answers.
	Source string
	// Scope is what the browser's tab remembers its shell under.
	Scope string
	// Secret, unless empty, replaces the sign-in's key. It names the item of sessionStorage
	// that holds it, or is "#" for the address's fragment.
	Secret string
}

func drawTerminal(r request, m client.MachineInfo) (templ.Component, error) {
	return terminalTab(r, m), r.principal.Authorize(auth.Exec, auth.Target{})
}

func (c *console) serveOwnTerminal(w http.ResponseWriter, r request) error {
	return c.serveTerminal(w, r, terminalAccess{caller: r.caller, machine: r.PathValue("name")})
}

// runningTerminals lists the latest to be used first.
func runningTerminals(all []client.Session) []client.Session {
	terminals := slices.DeleteFunc(slices.Clone(all), func(s client.Session) bool { return !s.TTY || s.ExitCode != nil })
	slices.SortStableFunc(terminals, func(a, b client.Session) int { return b.LastActivity.Compare(a.LastActivity) })
	return terminals
}

func askSession(w http.ResponseWriter, r request) error {
	all, err := r.machine().Sessions(r.Context())
	if err != nil {
		return err
	}
	terminals := runningTerminals(all)
	return show(w, r, sessionsSheet(r, terminals[:min(len(terminals), maxSessionsShown)], r.form().text("current")))
}

func endSession(w http.ResponseWriter, r request) error {
	shell, m := shellIn(r.URL.Query()), r.machine()
	all, err := m.Sessions(r.Context())
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(runningTerminals(all), shell.is) {
		return fault.New(fault.Gone, "that session has ended already")
	}
	if _, err := m.Kill(r.Context(), shell.ID, client.KillOptions{Signal: "HUP", Grace: hangUpGrace}); err != nil && !errors.Is(err, client.ErrGone) {
		return err
	}
	return done(w, "Ended session "+shell.ID+".")
}

// sessionCommand leaves out the dash by which a shell knows that it is a login's.
func sessionCommand(s client.Session) string {
	return legible(strings.TrimPrefix(strings.Join(s.Args, " "), "-"))
}
