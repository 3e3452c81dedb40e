package sprites

import (
	"net/http"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/relay"
)

// These links lead into the web console. Their secrets are in the fragment, which a browser
// sends to no server, so no log keeps one and no preview spends one.

func (a *api) linkRoutes() []route {
	return []route{
		{http.MethodPost, "/v1/sign-in-links", auth.Identify, a.createSignInLink},
		{http.MethodPost, one + "/shell-links", auth.Expose, a.createShellLink},
		{http.MethodGet, one + "/shell-links", auth.Expose, a.listShellLinks},
		{http.MethodDelete, one + "/shell-links/{id}", auth.Expose, a.revokeShellLink},
	}
}

func (a *api) consoleOrigin(r request) string {
	if _, relayed := relay.CallerOf(r.Context()); relayed { // its request has no real host
		return a.URLs.Site.OwnURL()
	}
	return a.URLs.Site.ConsoleOrigin(r.Request)
}

func (a *api) createSignInLink(w http.ResponseWriter, r request) error {
	// An MCP client's grant and an SSH key are good for their own ways in, and a browser's
	// sign-in must not renew itself.
	if _, relayed := relay.CallerOf(r.Context()); relayed {
		return fault.New(fault.Forbidden, "a sign-in link takes a token of your own; run: roost open")
	}
	var body struct {
		Machine string `json:"machine"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	next := auth.ConsolePath + "/" + r.principal.Org // leads to the first page that the token may see
	if body.Machine != "" {
		m, err := a.Guard.Machine(r.Context(), r.principal, auth.Read, body.Machine)
		if err != nil {
			return err
		}
		next += "/machines/" + m.Name
	}
	link, err := a.Login.Service.NewLink(r.principal, next)
	if err != nil {
		return err
	}
	jsonapi.Write(w, http.StatusCreated, struct {
		Link      string    `json:"link"`
		ExpiresAt time.Time `json:"expires_at"`
	}{a.consoleOrigin(r) + auth.SignInLinkPath + "#" + link.Secret, link.Expires})
	return nil
}

type shellLink struct {
	ID string `json:"id"`
	// Link holds the secret, so it is known only when the link is made.
	Link      string    `json:"link,omitempty"`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at"`
}

func (a *api) toShellLink(g *auth.Grant) shellLink {
	maker, _ := a.URLs.Grants.Holder(g) // a link whose token has just ended is shown without
	if maker.Email != "" {
		maker.Name = maker.Email
	}
	return shellLink{ID: g.ID, CreatedBy: maker.Name, CreatedAt: g.Created, ExpiresAt: g.Expires}
}

func (a *api) createShellLink(w http.ResponseWriter, r request) error {
	var body struct {
		Duration string `json:"duration"`
	}
	if err := readJSON(r, &body); err != nil {
		return err
	}
	target := guard.Target(r.admit.machine)
	target.Until = time.Now().Add(auth.DefaultShellTime)
	if body.Duration != "" {
		lifetime, err := time.ParseDuration(body.Duration)
		if err != nil {
			return fault.New(fault.Invalid, "duration must say how long the link lasts, such as 1h or 30m, not %.50q", body.Duration)
		}
		target.Until = time.Now().Add(lifetime)
	} else if end := r.principal.Expires; !end.IsZero() && end.Before(target.Until) {
		target.Until = end
	}
	if err := r.principal.Authorize(auth.Expose, target); err != nil {
		return err
	}
	g, secret, err := a.URLs.Grants.ShareShell(r.Context(), r.principal, r.admit.machine.ID, target.Until)
	if err != nil {
		return err
	}
	r.about(g.ID)
	made := a.toShellLink(g)
	made.Link = a.consoleOrigin(r) + auth.ShellLinkPath + "/" + r.admit.machine.Name + "#" + secret
	jsonapi.Write(w, http.StatusCreated, made)
	return nil
}

func (a *api) listShellLinks(w http.ResponseWriter, r request) error {
	jsonapi.Write(w, http.StatusOK, struct {
		Links []shellLink `json:"shell_links"`
	}{jsonapi.Convert(a.URLs.Grants.ShellLinks(r.admit.machine.ID), a.toShellLink)})
	return nil
}

func (a *api) revokeShellLink(w http.ResponseWriter, r request) error {
	for _, g := range a.URLs.Grants.ShellLinks(r.admit.machine.ID) {
		if g.ID != r.PathValue("id") {
			continue
		}
		if err := a.URLs.Grants.Revoke(r.Context(), g); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	// The id is not repeated, since it may be the secret, given by mistake.
	r.about("unknown")
	return fault.New(fault.NotFound, "machine %q has no shell link with that id in force; run: roost shell-link list %[1]s", r.ref().Name)
}
