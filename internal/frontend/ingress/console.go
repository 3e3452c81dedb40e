package ingress

import (
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/login"
)

// The console signs a browser in for private URLs too. Their cookies are kept here.

// isConsole reports whether a path is one of the console's.
func isConsole(path string) bool {
	return auth.InConsole(path) || strings.HasPrefix(path, auth.ConsoleEntryPath+"/")
}

// Browser returns what a request's cookie holds.
func (in *Ingress) Browser(r *http.Request) login.Browser {
	b := login.Browser{From: in.SignIn.Service.Source(r), AtOwnHost: in.Site.isOwn(r.Host)}
	if b.AtOwnHost {
		b.URLs = in.sessionsOf(r)
	}
	return b
}

// KeepSessions has a browser keep a ticket for the private URLs.
func (in *Ingress) KeepSessions(w http.ResponseWriter, ticket login.Ticket) {
	in.setCookie(w, sessionCookie, ticket.Value, ticket.Expires)
}

// ForgetSessions undoes KeepSessions.
func (in *Ingress) ForgetSessions(w http.ResponseWriter) { in.clearCookie(w, sessionCookie) }

// Depart begins a single sign-on that ends at a path, and returns where the browser must go.
func (in *Ingress) Depart(w http.ResponseWriter, r *http.Request, next string) (string, error) {
	d, err := in.SignIn.Service.Begin(r.Context(), nextPath(next))
	if err == nil {
		// Each trip has its own cookie, so that two tabs can sign in at once.
		in.setCookie(w, flowCookie+d.State, d.Ticket.Value, d.Ticket.Expires)
	}
	return d.URL, err
}

// ConsoleOrigin is where a browser finds the console, if it sits where a request came from.
// Without a domain that is the request's own address, which a tunnel may have changed.
// On loopback it is localhost, where a sign-in opens private URLs too.
func (s Site) ConsoleOrigin(r *http.Request) string {
	name, _ := splitHost(r.Host)
	switch {
	case s.HTTPS || name == "":
		return s.OwnURL()
	case r.Header.Get("X-Forwarded-Proto") == "https": // only the sender is misled by it
		return "https://" + r.Host
	case name == s.Domain, name == "127.0.0.1", strings.HasPrefix(r.Host, "[::1]"):
		return s.originBeside(r.Host, s.Domain)
	}
	return "http://" + r.Host
}
