// Package ingress serves the machines' URLs: it tells who may enter, wakes the
// machine, and passes HTTP to it. docs/urls.md describes it.
package ingress

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// Config is what an Ingress serves.
type Config struct {
	Site     Site
	Machines *machine.Manager
	Router   *forward.Router
	Tokens   *auth.Tokens
	Grants   *auth.Grants
	Journal  *journal.Journal
	SignIn   SignInConfig
	// BehindProxy says that a proxy in front ends TLS, so that requests for an
	// HTTPS site arrive in the clear.
	BehindProxy bool
	Log         *slog.Logger // nil means slog.Default
}

// Ingress stands in front of the API, and takes the requests for machines' hosts.
type Ingress struct {
	Config
	proxy    *httputil.ReverseProxy
	backends backends
	codes    codes
	rations  rations
	unwatch  func()

	sandboxes *sandbox.Service
	// sandboxPorts answers the ports of a sandbox that the host serves.
	sandboxPorts http.Handler

	mu     sync.Mutex
	visits map[*visit]struct{}
}

// New returns an Ingress. Call Close.
func New(config Config) *Ingress {
	config.Log = cmp.Or(config.Log, slog.Default())
	in := &Ingress{Config: config, visits: map[*visit]struct{}{}, sandboxPorts: http.NotFoundHandler()}
	in.proxy = in.newProxy()
	in.unwatch = config.Machines.Watch(in.machineChanged)
	return in
}

// Close stops following the machines.
func (in *Ingress) Close() { in.unwatch() }

// Before returns the handler of a listener. api gets all that is neither for a
// machine's host nor part of the sign-in.
func (in *Ingress) Before(api http.Handler) http.Handler {
	signIn := in.signInPages()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t, forMachine := in.target(r.Host)
		var page http.Handler
		if !forMachine && in.Site.isOwn(r.Host) {
			if page = signIn[r.Method+" "+r.URL.Path]; isConsole(r.URL.Path) {
				page = api // but over HTTPS
			}
		}
		switch {
		case !forMachine && page == nil:
			api.ServeHTTP(w, r)
		case in.Site.HTTPS && r.TLS == nil && !in.BehindProxy:
			name, _ := splitHost(r.Host)
			redirect(w, in.Site.origin(name)+localPath(r.URL.RequestURI()), http.StatusTemporaryRedirect)
		case page != nil:
			page.ServeHTTP(w, r)
		default:
			in.serveHost(w, r, t)
		}
	})
}

// serveHost answers a request for a machine's host.
func (in *Ingress) serveHost(w http.ResponseWriter, r *http.Request, t target) {
	switch at, err := in.find(r.Context(), t); {
	case err != nil:
		in.showError(w, r, err)
	case at.sandboxID != "" && sandbox.HostServes(at.port):
		in.handToHost(w, r, at.target)
	case r.URL.Path == auth.EnterPath && r.Method+" "+r.URL.Path == auth.OpenEnter:
		in.onLeader(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { in.enter(w, r, at) })).ServeHTTP(w, r)
	default:
		in.serveMachine(w, r, at)
	}
}

// visit is one request that was let in, until its answer or its WebSocket ends.
type visit struct {
	target
	admission
	machineID string
	// sandbox is zero for any other machine.
	sandbox sandbox.Sandbox

	// whole is the request with its credentials.
	whole *http.Request
	ctx   context.Context
	end   context.CancelCauseFunc

	// These are set once the machine is awake.
	lease     *machine.Lease
	backend   *backend
	guestPort int
	service   string // that has the main URL, if one does
	answer    answer
	failure   error // why the proxy gave up
}

func (in *Ingress) serveMachine(w http.ResponseWriter, r *http.Request, at whereabouts) {
	t, door, s, whole := at.target, at.door, at.sandbox, r
	if !in.Router.Alone() { // another node may need the credentials
		r = r.Clone(r.Context())
	}
	shown := in.takeCredentials(r, t)
	if t.sandboxID != "" && s.Sandbox == nil {
		noSandbox.showFor(w, r, t)
		return
	}
	admitted, err := in.admit(r.Context(), shown, t, door, s)
	if err != nil {
		in.auditRefusal(r, t, admitted.holder, err)
		in.refuse(w, r, t, shown, err)
		return
	}
	if in.passedOn(w, r, t, admitted, in.Router.To(w, whole, at.away.Node)) {
		return
	}
	if shown.link != "" && in.keepLink(w, r, shown.link, admitted) {
		return
	}

	v := &visit{target: t, admission: admitted, machineID: door.ID, sandbox: s, whole: whole}
	v.ctx, v.end = context.WithCancelCause(context.WithValue(r.Context(), visitKey{}, v))
	defer in.follow(v)()
	// It may have changed before follow could notice. If it has gone, the wake finds out where to.
	if now := in.Machines.Door(t.Ref); now != door && (now.ID != "" || in.Router.Left(r.Context(), door.ID) == "") {
		in.machineIs(door.ID, now)
	}
	in.pass(w, r, v, shown.fromSibling)
}

// follow ends the visit as soon as what let it in no longer holds.
func (in *Ingress) follow(v *visit) (stop func()) {
	in.mu.Lock()
	in.visits[v] = struct{}{}
	in.mu.Unlock()
	revoke := func() { v.end(errRevoked) }
	stopHolder, stopGrant := context.AfterFunc(v.holder.Valid(), revoke), func() bool { return true }
	if v.grant != nil {
		stopGrant = context.AfterFunc(v.grant.Valid(), revoke)
	}
	return func() {
		stopHolder()
		stopGrant()
		v.end(nil)
		in.mu.Lock()
		defer in.mu.Unlock()
		delete(in.visits, v)
	}
}

func (in *Ingress) machineChanged(c machine.Change) {
	switch {
	case c.Destroyed:
		in.machineIs(c.Before.ID, machine.Door{})
		in.Grants.Forget(c.Before.ID)
	case !c.Created && (c.Before.URL != c.After.URL || !slices.Equal(c.Before.Labels, c.After.Labels)):
		in.machineIs(c.Before.ID, in.Machines.Door(c.After.Ref()))
	}
}

// machineIs ends the visits to a machine that its door, as it now is, would refuse.
func (in *Ingress) machineIs(id string, door machine.Door) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for v := range in.visits {
		if v.machineID == id && (door.ID != id || v.asPublic && !door.Public || v.holder.Org != "" && in.mayVisit(v.holder, v.target, door) != nil) {
			v.end(errRevoked)
		}
	}
}
