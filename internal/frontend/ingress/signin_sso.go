package ingress

import (
	"cmp"
	"net/http"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/login"
)

// maxNext keeps a flow's ticket within the size of a cookie.
const maxNext = 2000

// singleSignOn is the button that leads to the provider, and then to the path Next.
type singleSignOn struct{ Action, Provider, Next string }

// offerSingleSignOn returns nil on a server that has none.
func (in *Ingress) offerSingleSignOn(next string) *singleSignOn {
	provider := in.SignIn.Service.ProviderName()
	if provider == "" {
		return nil
	}
	return &singleSignOn{Action: auth.SingleSignOnPath, Provider: provider, Next: next}
}

// nextPath keeps a sign-in from ending on another host. Of a long way back to a
// machine it keeps the machine, and the console remembers a long way back by itself.
func nextPath(next string) string {
	next = localPath(cmp.Or(next, auth.SignInPath))
	if len(next) > maxNext && auth.InConsole(next) {
		return auth.ConsolePath
	}
	if len(next) > maxNext {
		_, label, _ := strings.Cut(next, "to=")
		label, _, _ = strings.Cut(label, "&")
		return auth.SignInPath + "?to=" + label[:min(len(label), 2*maxLabel)]
	}
	return next
}

func (in *Ingress) depart(w http.ResponseWriter, r *http.Request) {
	next := nextPath(r.PostFormValue("next"))
	provider, err := in.Depart(w, r, next)
	if err != nil {
		in.signInFailed(w, r, err, next)
		return
	}
	redirect(w, provider, http.StatusSeeOther)
}

func (in *Ingress) arrive(w http.ResponseWriter, r *http.Request) {
	name := flowCookie + r.URL.Query().Get("state")
	ticket := in.cookie(r, name)
	if ticket != "" {
		in.clearCookie(w, name)
	}
	arrival, err := in.SignIn.Service.Finish(r.Context(), in.SignIn.Service.Source(r), r.URL.Query(), ticket)
	if err == nil && auth.InConsole(arrival.Next) {
		// The console's key is in no cookie, so its script fetches it, by a link that only this answer has.
		redirect(w, auth.SignInLinkPath+"#"+in.SignIn.Service.LinkAfter(arrival).Secret, http.StatusSeeOther)
		return
	}
	if err == nil {
		err = in.welcome(w, r, arrival)
	}
	if err != nil {
		in.signInFailed(w, r, err, nextPath(arrival.Next))
		return
	}
	redirect(w, arrival.Next, http.StatusSeeOther)
}

// welcome gives the browser what it went to the provider for, and no more.
func (in *Ingress) welcome(w http.ResponseWriter, r *http.Request, arrival login.Arrival) error {
	if arrival.Next == auth.LoginPath {
		proof, err := in.SignIn.Service.Prove(arrival.User)
		if err == nil {
			in.setCookie(w, proofCookie, proof.Value, proof.Expires)
		}
		return err
	}
	ticket, err := in.SignIn.Service.SignIn(r.Context(), arrival.User)
	if err != nil {
		return err
	}
	return in.replaceSessions(w, r, ticket)
}

// replaceSessions ends the browser's earlier sessions, which it could no longer sign out of.
func (in *Ingress) replaceSessions(w http.ResponseWriter, r *http.Request, ticket login.Ticket) error {
	err := in.SignIn.Service.Supersede(r.Context(), in.SignIn.Service.Source(r), in.sessionsOf(r))
	if err == nil {
		in.KeepSessions(w, ticket)
	}
	return err
}

func (in *Ingress) signInFailed(w http.ResponseWriter, r *http.Request, err error, next string) {
	p := in.explainSignIn(r, err)
	p.Title, p.Links = "Not signed in", []link{{Text: "Back to the sign-in", URL: next}}
	p.showHTML(w)
}

func (in *Ingress) cookie(r *http.Request, name string) string {
	cookie, err := r.Cookie(in.cookieName(name))
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (in *Ingress) clearCookie(w http.ResponseWriter, name string) {
	in.setCookie(w, name, "", time.Unix(1, 0))
}
