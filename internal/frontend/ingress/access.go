package ingress

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

var (
	// errPrivate is also the answer for a machine that does not exist, to those
	// without a valid credential.
	errPrivate = fault.New(fault.Unauthorized, "This URL is private. Open it in a browser to sign in, "+
		"or send a token as the header Authorization: Bearer TOKEN.")
	errBadLink = fault.New(fault.Unauthorized, "This share link has expired or was revoked. Ask for a new one.")
	errRevoked = fault.New(fault.Unauthorized, "Access to this URL has ended.")
)

// admission is what let a request in.
type admission struct {
	// owner is set for those who could look inside the machine, and so may learn why a
	// request failed.
	owner bool
	// holder is zero for a share link, and for the public.
	holder auth.Principal
	// grant is nil for a token, and for the public.
	grant    *auth.Grant
	asPublic bool
}

// mayVisit returns the refusal to show, if p may not open a private URL.
func (in *Ingress) mayVisit(p auth.Principal, t target, door machine.Door) error {
	if door.ID == "" {
		return in.errNoMachine(t)
	}
	m := auth.Target{Kind: auth.OnMachine, Org: t.Org, Name: t.Name, PrivateAccess: door.PrivateAccess, Port: t.port}
	if len(p.Labels) > 0 {
		m.Labels = door.Labels()
	}
	err := p.Authorize(auth.Visit, m)
	if fault.KindOf(err) == fault.NotFound {
		return in.errNoMachine(t)
	}
	return err
}

// admit prefers a credential to the URL's being public, since a visit ends with
// what let it in. A valid credential that does not open the URL gets the reason,
// and is returned with it.
func (in *Ingress) admit(ctx context.Context, shown credentials, t target, door machine.Door, s sandbox.Sandbox) (admission, error) {
	var holders []admission
	for _, token := range shown.traffic {
		if p, _ := in.sandboxes.Admit(s, sandbox.TrafficToken, token); p.Org != "" { // mayVisit decides
			holders = append(holders, admission{holder: p})
		}
	}
	var share *auth.Grant
	for _, token := range shown.tokens {
		if p, err := in.Tokens.Check(ctx, token); err == nil {
			holders = append(holders, admission{holder: p})
		}
	}
	scope := auth.Scope{Org: t.Org, MachineID: door.ID, Port: t.port}
	for _, secret := range shown.secrets {
		switch g := in.Grants.Find(secret, auth.Pass, auth.Share); {
		case door.ID == "" || g == nil || g.Scope != scope:
		case g.Kind == auth.Pass:
			if p, err := in.Grants.Holder(g); err == nil {
				holders = append(holders, admission{holder: p, grant: g})
			}
		case share == nil:
			share = g
		}
	}
	refused, refusal := admission{}, errPrivate
	for _, a := range holders {
		if refusal = in.mayVisit(a.holder, t, door); refusal == nil {
			a.owner = slices.Contains(a.holder.Actions, auth.Exec)
			return a, nil
		}
		refused = a
	}
	switch {
	case share != nil:
		return admission{grant: share}, nil
	case door.Public && (t.port == 0 || networkOf(s).PublicPorts):
		return admission{asPublic: true}, nil
	case shown.link != "" && len(holders) == 0:
		return admission{}, errBadLink
	}
	return refused, refusal
}

// auditRefusal records it in the organization of a holder whom a URL did not let in.
func (in *Ingress) auditRefusal(r *http.Request, t target, p auth.Principal, err error) {
	if p.Org == "" {
		return
	}
	in.Journal.Audit(journal.Entry{
		Org: p.Org, Actor: p.Actor(), Via: journal.ViaURL, Source: in.SignIn.Service.Source(r).String(),
		Operation: "url.visit", Target: t.label(), Outcome: journal.Refused, Error: string(fault.KindOf(err)),
	})
}

func (in *Ingress) errNoMachine(t target) error {
	return fault.New(fault.NotFound, "There is no machine %.80q; run: roost list. The API itself is at %s.", t.name(), in.Site.OwnURL())
}

// refuse sends a browser to the sign-in, and tells anyone else how to get in.
func (in *Ingress) refuse(w http.ResponseWriter, r *http.Request, t target, shown credentials, err error) {
	query := url.Values{"to": {t.label()}, "path": {localPath(r.URL.RequestURI())}}
	signIn := in.Site.originBeside(r.Host, in.Site.Domain) + auth.SignInPath + "?" + query.Encode()
	switch {
	case t.sandboxID != "":
		sandboxRefusal(err, signIn).showFor(w, r, t)
	case fault.KindOf(err) != fault.Unauthorized:
		in.showError(w, r, err)
	case errors.Is(err, errPrivate) && shown.navigation && len(shown.tokens) == 0:
		redirect(w, signIn, http.StatusSeeOther)
	default:
		p := in.explain(r, err)
		if shown.navigation {
			p.Links = []link{{Text: "Sign in", URL: signIn}}
		}
		p.show(w, r)
	}
}

// keepLink moves a share link's secret into a cookie. It sends a browser on to
// the address without the secret, where the machine's scripts cannot read it,
// and then reports that the request is answered.
func (in *Ingress) keepLink(w http.ResponseWriter, r *http.Request, secret string, admitted admission) (answered bool) {
	if g := admitted.grant; g != nil && g == in.Grants.Find(secret, auth.Share) {
		in.setCookie(w, shareCookie, secret, g.Expires)
	}
	if !isNavigation(r) {
		return false
	}
	redirect(w, localPath(r.URL.RequestURI()), http.StatusSeeOther)
	return true
}
