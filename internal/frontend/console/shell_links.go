package console

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/auth"
)

func (c *console) shellLinkRoutes() []route {
	return []route{
		{"GET " + one + "/shell-links", part(shellLinks)},
		{"GET " + one + "/shell-links/new", part(shareShellDialog)},
		{"POST " + one + "/shell-links", c.shareShell},
		{"POST " + one + "/shell-links/{id}/revoke", revokeShellLink},
	}
}

func (r request) mayShareShell() bool { return r.may(auth.Exec) && r.may(auth.Expose) }

// shellLinks lists a machine's links, and shows nothing while there are none.
func shellLinks(r request, m client.MachineInfo) templ.Component {
	return templ.ComponentFunc(func(ctx context.Context, w io.Writer) error {
		// Whoever is refused has no links to see, and the terminal beside them must still be drawn.
		var links []client.ShellLink
		if r.mayShareShell() {
			links, _ = r.api.Machine(m.Name).ShellLinks(ctx)
		}
		return shellLinkList(r, m, links).Render(ctx, w)
	})
}

func (c *console) shareShell(w http.ResponseWriter, r request) error {
	f := r.form()
	options := client.ShellLinkOptions{Duration: f.duration("duration", "the time")}
	if f.err != nil {
		return f.err
	}
	link, err := r.machine().CreateShellLink(r.Context(), options)
	if err != nil {
		return err
	}
	// The API cannot tell by which address this browser has come.
	origin := c.Entry.Site.ConsoleOrigin(r.Request)
	link.Link = origin + strings.TrimPrefix(link.Link, c.Entry.Site.OwnURL())
	return show(w, r, shellLinkSheet(r.PathValue("name"), link, strings.HasPrefix(origin+":", "http://localhost:")))
}

func revokeShellLink(w http.ResponseWriter, r request) error {
	if err := r.machine().RevokeShellLink(r.Context(), r.PathValue("id")); err != nil {
		return err
	}
	return done(w, "Revoked the link, and hung up its shells.")
}

// linksEndAtSignOut reports whether what hangs on the visitor's token ends when they sign out.
func (r request) linksEndAtSignOut() bool {
	return slices.ContainsFunc(r.console.sessionsOf(r), r.console.Grants.OfMember)
}
