package console

import (
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/relay"
	"github.com/roostvm/roost/internal/shelllink"
)

// The holder of a shell link gets these routes and no other. They ignore the browser's own
// sign-in, and the link's secret is no key to any other.
func (c *console) shellVisitRoutes() []route {
	return []route{
		{auth.OpenShellLinkPage, func(w http.ResponseWriter, r request) error { return show(w, r, shellLinkPage(r)) }},
		{auth.OpenShellLink, c.showSharedShell},
		{auth.OpenShellLinkSocket, c.serveSharedShell},
	}
}

// secretItem names where a browser's tab keeps a link's secret.
func secretItem(r request) string { return "roost.shell-link." + r.PathValue("name") }

// toSharedMachine sends a link's holder to the machine's node, which keeps the link's shells.
func (c *console) toSharedMachine(w http.ResponseWriter, r request, secret string) error {
	if g := c.Grants.Find(secret, auth.Shell); g != nil {
		return c.Router.Follow(w, r.Request, g.MachineID)
	}
	return nil
}

func (c *console) showSharedShell(w http.ResponseWriter, r request) error {
	r.Body = http.MaxBytesReader(w, r.Body, maxEntryBytes)
	c.Router.Keep(r.Request)
	secret := r.form().text("secret")
	if err := c.toSharedMachine(w, r, secret); err != nil {
		return unlessAnswered(err)
	}
	entry, err := c.Entry.Shells.Check(r.Context(), secret, r.PathValue("name"))
	if err != nil {
		return showAs(w, r, http.StatusGone, endedLinkPage())
	}
	return show(w, r, sharedShellPage(r, entry))
}

func (c *console) serveSharedShell(w http.ResponseWriter, r request) error {
	if err := c.toSharedMachine(w, r, r.key()); err != nil {
		return unlessAnswered(err)
	}
	entry, err := c.Entry.Shells.Check(r.Context(), r.key(), r.PathValue("name"))
	if err != nil {
		return refuseSocket(w, r, err)
	}
	ctx, visit, err := c.Entry.Shells.Begin(r.Context(), entry)
	if err != nil {
		return refuseSocket(w, r, err)
	}
	defer visit.End()
	caller := relay.CallerAt(r.Request, entry.Maker, journal.ViaConsole)
	caller.Detail["shell_link"] = entry.ID
	r.Request = r.WithContext(ctx)
	return c.serveTerminal(w, r, terminalAccess{
		caller: caller, machine: entry.Machine.Name,
		mayAttach: func(id shellID) bool { return visit.Owns(shelllink.Shell(id)) },
		started:   func(id shellID) error { return visit.Opened(shelllink.Shell(id)) },
	})
}
