package sprites

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guard"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relay"
)

// orgHeader names the organization in which the operator acts.
const orgHeader = "Roost-Org"

// admission is what has been learnt of a request, whether or not it was let through.
type admission struct {
	// principal is zero without a valid token.
	principal auth.Principal
	// machine is the one in the path, if the principal sees it.
	machine machine.Info
}

// reachesInside has the routes that lead to what is inside a machine or a template,
// and so need Exec as well as their own action.
var reachesInside = map[string]bool{
	"POST " + importsPath:              true, // a file brings programs that run
	"POST " + one + "/image":           true,
	"POST " + one + "/ports/published": true,
	"POST " + oneImage + "/dockerfile": true,

	"POST " + one + "/shell-links":        true,
	"GET " + one + "/shell-links":         true,
	"DELETE " + one + "/shell-links/{id}": true,
}

// admitted lets through the requests that may take a private route, and ends each
// as soon as it no longer may.
func (a *api) admitted(rt route) handler {
	serve := a.placed(rt, func(w http.ResponseWriter, r request) error {
		return a.Guard.While(w, r.Request, r.principal, r.admit.machine, func(w http.ResponseWriter, req *http.Request) error {
			r.Request = req
			return rt.handle(w, r)
		})
	})
	return a.authenticated(func(w http.ResponseWriter, r request) error {
		if err := a.authorize(rt, r); err != nil {
			return err
		}
		return serve(w, r)
	})
}

func (a *api) authorize(rt route, r request) (err error) {
	if strings.HasPrefix(rt.path, one) {
		r.admit.machine, err = a.Guard.Machine(r.Context(), r.principal, rt.action, r.PathValue("name"))
	} else {
		err = r.principal.Authorize(rt.action, auth.Target{})
	}
	if err == nil && reachesInside[rt.method+" "+rt.path] {
		err = r.principal.Authorize(auth.Exec, auth.Target{})
	}
	return err
}

func (a *api) authenticated(h handler) handler {
	return func(w http.ResponseWriter, r request) (err error) {
		if r.principal, err = a.principalOf(r); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			return err
		}
		if id := r.PathValue("id"); auth.IsToken(id) { // a secret, which must not reach the audit log
			r.SetPathValue("id", strings.Split(id, "/")[2])
			r.about(r.PathValue("id"))
		}
		r.admit = cmp.Or(r.admit, &admission{})
		r.principal, err = a.Tokens.In(r.principal, orgAsked(r))
		if r.admit.principal = r.principal; err != nil {
			return err
		}
		return h(w, r)
	}
}

func (a *api) principalOf(r request) (auth.Principal, error) {
	if caller, ok := relay.CallerOf(r.Context()); ok {
		return a.Tokens.Current(caller.Principal)
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// The Sprites SDKs ask for a token with the scheme of a Fly.io credential.
	known := strings.EqualFold(scheme, "Bearer") || strings.EqualFold(scheme, "FlyV1") && r.PathValue("org") != ""
	if token = strings.TrimSpace(token); token == "" || !known {
		return auth.Principal{}, fault.New(fault.Unauthorized, "this request needs a token, sent as the header Authorization: Bearer TOKEN")
	}
	return a.Tokens.Check(r.Context(), token)
}

// orgAsked is empty for the token's own. To list or make organizations is done in none
// of them, so it needs no other to exist, and stays out of that one's audit log.
func orgAsked(r request) string {
	if r.URL.Path == orgsPath {
		return ""
	}
	return cmp.Or(r.PathValue("org"), r.Header.Get(orgHeader))
}

// asCaller points a request on the socket at the machine that it came from.
func (a *api) asCaller(rt route) handler {
	return func(w http.ResponseWriter, r request) error {
		self := r.caller().Info()
		r.principal = a.Tokens.Inside(auth.Self{
			Org: self.Org, Name: self.Name, Creator: self.Creator, CreatorToken: self.CreatorToken, CreatorUser: self.CreatorUser,
		})
		r.admit = cmp.Or(r.admit, &admission{})
		*r.admit = admission{principal: r.principal, machine: self}
		r.SetPathValue("name", self.Name)
		if err := r.principal.Authorize(rt.action, guard.Target(self)); err != nil {
			return err
		}
		return rt.handle(w, r)
	}
}
