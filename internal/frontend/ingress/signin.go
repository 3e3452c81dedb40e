package ingress

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/login"
)

// A browser signs in on the server's own host, because a machine's pages and
// service workers can read all that is typed on its origin. A one-time code then
// takes it to the machine's host, where it gets a cookie for that URL alone.

const (
	codeLifetime = time.Minute
	maxFormBytes = 64 << 10
)

// SignInConfig is what the sign-in needs beyond tokens and grants.
type SignInConfig struct {
	Service *login.Service
}

// signInPages returns the handlers of the server's own host, by method and path.
func (in *Ingress) signInPages() map[string]http.Handler {
	sameOrigin := http.NewCrossOriginProtection()
	form := func(h http.HandlerFunc) http.Handler {
		return sameOrigin.Handler(http.MaxBytesHandler(h, maxFormBytes))
	}
	pages := map[string]http.Handler{
		auth.OpenSignInForm:   http.HandlerFunc(in.showSignIn),
		auth.OpenSignIn:       form(in.signIn),
		auth.OpenSignOut:      form(in.signOut),
		auth.OpenSingleSignOn: form(in.depart),
		auth.OpenCallback:     http.HandlerFunc(in.arrive),
		auth.OpenLoginForm:    http.HandlerFunc(in.showLogin),
		auth.OpenLoginAnswer:  form(in.answerLogin),
	}
	for pattern, page := range pages {
		pages[pattern] = in.onLeader(page)
	}
	return pages
}

// handover is what a code stands for.
type handover struct {
	session   *auth.Grant
	target    target
	machineID string
	path      string
	expires   time.Time
}

type codes struct {
	mu     sync.Mutex
	issued map[string]handover
}

func (c *codes) issue(h handover) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.issued == nil {
		c.issued = map[string]handover{}
	}
	now, code := time.Now(), rand.Text()
	maps.DeleteFunc(c.issued, func(_ string, h handover) bool { return now.After(h.expires) })
	h.expires = now.Add(codeLifetime)
	c.issued[code] = h
	return code
}

func (c *codes) redeem(code string) (handover, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	h, ok := c.issued[code]
	delete(c.issued, code)
	return h, ok && time.Now().Before(h.expires)
}

// localPath returns a path and query that a browser cannot take for another host.
func localPath(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' }) {
		return "/"
	}
	return "/" + strings.TrimLeft(path, `/\`)
}

// sessionsOf returns a browser's sessions: one, or after single sign-on one for each
// organization of its user.
func (in *Ingress) sessionsOf(r *http.Request) []*auth.Grant {
	for _, cookie := range r.CookiesNamed(in.cookieName(sessionCookie)) {
		if sessions := in.SignIn.Service.Sessions(cookie.Value); len(sessions) > 0 {
			return sessions
		}
	}
	return nil
}

// destination is the URL that a sign-in is for, if it is for one.
func (in *Ingress) destination(r *http.Request) (target, bool) {
	label := r.URL.Query().Get("to")
	if len(label) > 2*maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return target{}, false
	}
	return in.aim(parseLabel(label)), label != ""
}

func (in *Ingress) signInForm(r *http.Request) page {
	p := page{status: http.StatusOK, Title: "Sign in", AskToken: true, SingleSignOn: in.offerSingleSignOn(r.URL.RequestURI())}
	if t, ok := in.destination(r); ok {
		p.Message = in.Site.hostOf(t) + " is private."
	}
	return p
}

func (in *Ingress) showSignIn(w http.ResponseWriter, r *http.Request) {
	// Only a top page is handed over, so that another page cannot do it unseen.
	if sessions := in.sessionsOf(r); len(sessions) > 0 && (isNavigation(r) || isFromOwnOrigin(r, sourceOf(r))) {
		in.handOver(w, r, sessions)
		return
	}
	in.signInForm(r).showHTML(w)
}

func (in *Ingress) signIn(w http.ResponseWriter, r *http.Request) {
	ticket, err := in.SignIn.Service.SignInWithToken(r.Context(), in.SignIn.Service.Source(r), strings.TrimSpace(r.PostFormValue("token")))
	if err == nil {
		err = in.replaceSessions(w, r, ticket)
	}
	switch {
	case err == nil:
		redirect(w, localPath(r.URL.RequestURI()), http.StatusSeeOther)
	case fault.KindOf(err) == fault.Unauthorized:
		form := in.signInForm(r)
		form.status, form.Problem = http.StatusUnauthorized, "That token is not valid."
		form.showHTML(w)
	default:
		in.showError(w, r, err)
	}
}

func signedIn(holder auth.Principal, sessions []*auth.Grant) page {
	var orgs []string
	for _, session := range sessions {
		orgs = append(orgs, session.Org)
	}
	where := strings.Join(orgs, ", ")
	if holder.Operator {
		where = "every organization"
	}
	return page{
		status: http.StatusOK, Title: "Signed in", SignOut: auth.SignOutPath, Links: []link{{Text: "Go to the console", URL: auth.ConsolePath}},
		Message: fmt.Sprintf("This browser opens private URLs as %s (%s) until %s.",
			cmp.Or(holder.Email, "the token "+holder.Name), where, sessions[0].Expires.Format("2 January 2006, 15:04 MST")),
	}
}

func (in *Ingress) handOver(w http.ResponseWriter, r *http.Request, sessions []*auth.Grant) {
	t, ok := in.destination(r)
	at, err := in.find(r.Context(), t)
	if err != nil {
		in.showError(w, r, err)
		return
	}
	t, door := at.target, at.door
	session := sessions[max(0, slices.IndexFunc(sessions, func(g *auth.Grant) bool { return g.Org == t.Org }))]
	holder, err := in.Grants.Holder(session)
	// The user may have joined the organization since, or had the sign-in revoked there.
	needsAnother := ok && session.Org != t.Org && in.Grants.OfMember(session) &&
		slices.ContainsFunc(in.Tokens.Memberships(holder.UserID), func(m auth.Member) bool { return m.Org == t.Org })
	switch {
	case err != nil || needsAnother:
		in.signInForm(r).showHTML(w)
		return
	case !ok:
		signedIn(holder, sessions).showHTML(w)
		return
	}
	if err := in.mayVisit(holder, t, door); err != nil {
		p := in.explain(r, err)
		p.SignOut = auth.SignOutPath
		p.show(w, r)
		return
	}
	code := in.codes.issue(handover{session: session, target: t, machineID: door.ID, path: localPath(r.URL.Query().Get("path"))})
	enter := in.Site.originBeside(r.Host, in.Site.hostOf(t)) + auth.EnterPath + "?" + url.Values{"code": {code}}.Encode()
	redirect(w, enter, http.StatusSeeOther)
}

func (in *Ingress) enter(w http.ResponseWriter, r *http.Request, at whereabouts) {
	t := at.target
	h, ok := in.codes.redeem(r.URL.Query().Get("code"))
	if !ok || h.target != t || h.machineID != at.door.ID {
		p := in.explain(r, fault.New(fault.Unauthorized, "This step of the sign-in was already used, or took too long."))
		p.Links = []link{{Text: "Try again", URL: in.Site.originBeside(r.Host, in.Site.hostOf(t))}}
		p.show(w, r)
		return
	}
	pass, secret, err := in.Grants.NewPass(r.Context(), h.session, auth.Scope{Org: t.Org, MachineID: h.machineID, Port: t.port})
	if err != nil {
		in.showError(w, r, err)
		return
	}
	in.setCookie(w, passCookie, secret, pass.Expires)
	redirect(w, h.path, http.StatusSeeOther)
}

func (in *Ingress) signOut(w http.ResponseWriter, r *http.Request) {
	if err := in.SignIn.Service.SignOut(r.Context(), in.SignIn.Service.Source(r), in.sessionsOf(r)); err != nil {
		in.showError(w, r, err)
		return
	}
	in.ForgetSessions(w)
	if in.cookie(r, proofCookie) != "" {
		in.clearCookie(w, proofCookie)
	}
	redirect(w, auth.SignInPath, http.StatusSeeOther)
}
