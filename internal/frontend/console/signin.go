package console

import (
	"context"
	"net/http"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/login"
	"github.com/roostvm/roost/internal/shelllink"
)

// maxEntryBytes bounds a stranger's form.
const maxEntryBytes = 64 << 10

// EntryConfig is what the ways in to the console need.
type EntryConfig struct {
	Login  *login.Service
	Shells *shelllink.Keeper
	// Cookies keeps a browser's sign-in for private URLs, and its trips to the provider.
	Cookies interface {
		Browser(*http.Request) login.Browser
		KeepSessions(http.ResponseWriter, login.Ticket)
		ForgetSessions(http.ResponseWriter)
		Depart(w http.ResponseWriter, r *http.Request, next string) (provider string, err error)
	}
	// Site tells where the console is, for whoever sent a request.
	Site interface {
		OwnURL() string
		ConsoleOrigin(*http.Request) string
	}
}

func (c *console) signInRoutes() []route {
	routes := []route{
		{auth.OpenConsoleSignIn, c.signIn},
		{auth.OpenConsoleSingleSignOn, c.depart},
		{auth.OpenSignInLinkPage, func(w http.ResponseWriter, r request) error { return show(w, r, linkPage()) }},
		{auth.OpenSignInLink, c.useLink},
	}
	for i, rt := range routes {
		routes[i].handle = onLeader(func(w http.ResponseWriter, r request) error {
			r.Body = http.MaxBytesReader(w, r.Body, maxEntryBytes)
			return rt.handle(w, r)
		})
	}
	return append(routes, c.shellVisitRoutes()...)
}

func (c *console) signedInRoutes() []route { return []route{{"POST " + own + "/sign-out", c.signOut}} }

func (c *console) browserOf(r request) login.Browser {
	b := c.Entry.Cookies.Browser(r.Request)
	b.Console = c.sessionsOf(r)
	return b
}

func (c *console) admit(w http.ResponseWriter, a login.Admission) {
	if a.Key != "" {
		w.Header().Set(keyHeader, a.Key)
	}
	if a.URLs.Value != "" {
		c.Entry.Cookies.KeepSessions(w, a.URLs)
	}
}

func (c *console) signIn(w http.ResponseWriter, r request) error {
	token := r.form().text("token")
	admission, err := c.Entry.Login.EnterWithToken(r.Context(), c.browserOf(r), token)
	switch {
	case fault.KindOf(err) == fault.Unauthorized && !auth.IsToken(token):
		return fault.New(fault.Invalid, "that is not a token; one looks like default/roost/ID/SECRET")
	case fault.KindOf(err) == fault.Unauthorized:
		return fault.New(fault.Invalid, "that token is not valid; it may have expired or been revoked")
	case err != nil:
		return err
	}
	c.admit(w, admission)
	return done(w, "")
}

// depart sends the browser to the provider. It comes back with a link.
func (c *console) depart(w http.ResponseWriter, r request) error {
	if !c.browserOf(r).AtOwnHost {
		return fault.New(fault.Conflict, "single sign-on works only at %s", c.Entry.Site.OwnURL()+root)
	}
	next := r.form().text("next")
	if !auth.InConsole(next) {
		next = root
	}
	provider, err := c.Entry.Cookies.Depart(w, r.Request, next)
	if err != nil {
		return err
	}
	return goTo(w, provider, "")
}

// useLink answers the link's page with what is to replace it, unless that is the console.
func (c *console) useLink(w http.ResponseWriter, r request) error {
	f, b := r.form(), c.browserOf(r)
	secret, confirmed := f.text("secret"), f.checked("replace")
	if clash := c.Entry.Login.Clashes(b, secret); clash != nil && !confirmed {
		return showAs(w, r, http.StatusConflict, clashPage(*clash, secret))
	}
	admission, next, err := c.Entry.Login.EnterWithLink(r.Context(), b, secret)
	switch {
	case fault.KindOf(err) == fault.Gone && !confirmed:
		return showAs(w, r, http.StatusGone, spentPage(len(b.Console) > 0))
	case err != nil:
		return err
	}
	c.admit(w, admission)
	return goTo(w, next, "")
}

func (c *console) signOut(w http.ResponseWriter, r request) error {
	b := c.browserOf(r)
	// Its own end cancels the request.
	if err := c.Entry.Login.LeaveConsole(context.WithoutCancel(r.Context()), b.From, b.Console); err != nil {
		return err
	}
	if b.AtOwnHost {
		c.Entry.Cookies.ForgetSessions(w)
	}
	w.Header().Set(keyHeader, "")
	return goTo(w, root, "")
}

// nameOf says whom a sign-in stands for.
func nameOf(p auth.Principal) string {
	switch {
	case p.Name == "":
		return p.Email
	case p.Operator:
		return "the operator, with the token " + p.Name
	case p.Email == "":
		return "the token " + p.Name + " in " + p.Org
	}
	return p.Email + " in " + p.Org + " (" + p.Name + ")"
}
