package traffic

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"

	"github.com/roostvm/roost/internal/auth"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/journal"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/relay"
	"github.com/roostvm/roost/internal/sandbox"
)

const (
	envdTokenHeader    = "X-Access-Token"
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	// executePath is the interpreter's one route that runs code.
	executePath = "/execute"
)

// admitted serves a route to those who hold its sandbox's token.
func (rt *Router) admitted(port string, route route) http.Handler {
	method, path, _ := strings.Cut(route.pattern, " ")
	return http.HandlerFunc(func(raw http.ResponseWriter, r *http.Request) {
		began := time.Now()
		w := &answer{ResponseWriter: raw, begins: func(status int) {
			if rt.Metrics != nil && !forward.Answered(r.Context()) {
				rt.Metrics.Request(method, path, status, time.Since(began))
			}
		}}
		defer w.finish()
		s, p, err := rt.identify(r, port, route)
		if p.Org == "" {
			refuse(w, r, route, rt.explain(r.Context(), err))
			return
		}

		v := &visit{rt: rt, sandbox: s, principal: p, user: userOf(r, route), keepalive: keepaliveOf(r.Header)}
		v.trail = rt.newTrail(relay.CallerAt(r, p, journal.ViaE2B), s.Name, route.operation)
		v.Note("user", v.user)
		if isSigned(r, route) { // by the principal, but anyone may have sent it
			v.Note("signed_url", "true")
		}
		defer rt.Journal.Hold()()
		defer v.End()
		defer forward.Disown(r.Context(), v.Trail)
		v.ctx, v.cancel = context.WithCancelCause(context.WithValue(r.Context(), visitKey{}, v))
		defer v.cancel(nil)
		if err == nil {
			err = v.serveAnywhere(w, r, route)
		}
		if errors.Is(err, forward.ErrAnswered) {
			return
		}
		if err == nil {
			if w.status >= http.StatusBadRequest { // as from Connect, which could not read the request
				v.failed(failure{form: invalid, audited: string(fault.Invalid)})
			}
			return
		}
		f := rt.explain(v.ctx, err)
		if v.failed(f); w.status != 0 {
			panic(http.ErrAbortHandler) // or the client would take a part for the whole
		}
		if route.upload && r.ProtoMajor == 1 {
			w.linger(r, func() { refuse(w, r, route, f) })
		} else {
			refuse(w, r, route, f)
		}
	})
}

// identify wakes nothing. It returns a principal if one is known, even with an error. A
// stranger learns from it only whether the sandbox runs.
func (rt *Router) identify(r *http.Request, port string, route route) (s sandbox.Sandbox, p auth.Principal, err error) {
	id, token := r.Header.Get(idHeader), r.Header.Get(envdTokenHeader)
	switch {
	case isSigned(r, route):
		s, p, err = rt.bySignature(r, id)
	default:
		if s, err = rt.Sandboxes.Locate(r.Context(), id); err != nil {
			break
		}
		if port == interpreterPort {
			p, err = rt.Sandboxes.Admit(s, sandbox.TrafficToken, r.Header.Get(trafficTokenHeader))
		}
		// The traffic token is handed to those who visit a sandbox's ports, so it runs no code.
		if err == nil && (port == envdPort || r.URL.Path == executePath) {
			p, err = rt.Sandboxes.Admit(s, sandbox.EnvdToken, token)
		}
	}
	if fault.KindOf(err) == fault.NotFound {
		err = errNotRunning
	} else if p.Org == "" && id != "" {
		_, absent := rt.running(r.Context(), id)
		err = cmp.Or(absent, err)
	}
	return s, p, err
}

// isSigned reports whether a request stands or falls with the signature in its URL.
func isSigned(r *http.Request, route route) bool {
	return route.signed && (r.Header.Get(envdTokenHeader) == "" || r.Header.Get(idHeader) == "")
}

// running finds a sandbox that is not paused, on any node.
func (rt *Router) running(ctx context.Context, id string) (sandbox.Sandbox, error) {
	s, err := rt.Sandboxes.Locate(ctx, id)
	if fault.KindOf(err) == fault.NotFound || err == nil && s.Paused() {
		return sandbox.Sandbox{}, errNotRunning
	}
	return s, err
}

// userOf takes no header on a route that may be signed, since a signature covers none.
func userOf(r *http.Request, route route) string {
	if route.connect {
		name, _, _ := r.BasicAuth()
		return name
	} else if route.signed {
		return r.URL.Query().Get("username")
	}
	return ""
}

// serveAnywhere is serve on the sandbox's node, which may change while the request waits for it.
func (v *visit) serveAnywhere(w *answer, r *http.Request, route route) error {
	nodes := v.rt.Nodes
	if !nodes.IsHere(v.sandbox.Node) {
		return unsure(nodes.To(w, r, v.sandbox.Node))
	}
	err := v.serve(w, r.WithContext(v.ctx), route)
	if v.lease == nil && errors.Is(err, errNotRunning) {
		return cmp.Or(unsure(nodes.Follow(w, r, v.sandbox.ID)), err)
	}
	return err
}

// unsure keeps the loss of a node from passing for the end of the sandbox.
func unsure(err error) error {
	if fault.KindOf(err) == fault.Gone {
		return fault.New(interrupted, "%v", err)
	}
	return err
}

// serve wakes the sandbox if that is allowed, and runs the route until it no longer is.
func (v *visit) serve(w *answer, r *http.Request, route route) (err error) {
	defer v.StartIfLong()()
	var leave func()
	if v.crowd, leave, err = v.rt.crowds.enter(v.sandbox.ID); err != nil {
		return err
	}
	defer leave()
	done, err := awaitTurn(v.ctx, v.crowd.served)
	if err != nil {
		return err
	}
	defer done()
	v.lease, err = v.rt.Sandboxes.Use(v.ctx, v.sandbox)
	if machine.IsHeld(err) || fault.KindOf(err) == fault.NotFound {
		return errNotRunning
	} else if err != nil {
		return err
	}
	defer v.lease.Release()
	defer v.rt.Sandboxes.Follow(v.principal, v.sandbox, v.cut)()
	if err := context.Cause(v.principal.Valid()); err != nil { // it ended during the wake
		return err
	}
	defer context.AfterFunc(v.ctx, w.cut)()
	defer v.endStream()
	return route.serve(w, r, v)
}

// refuse answers in place of a route. The SDKs read a 502 and a 401 by their status, even
// where they expect a stream, but would take a 429 there for a sandbox that has gone.
func refuse(w http.ResponseWriter, r *http.Request, route route, f failure) {
	for _, name := range []string{"Content-Length", "Content-Disposition", "Content-Encoding", "Content-Range"} {
		w.Header().Del(name) // of the answer that there was to be
	}
	isStream := strings.HasPrefix(r.Header.Get("Content-Type"), "application/connect+")
	if !route.connect || f.status == http.StatusBadGateway || f.status == http.StatusUnauthorized && isStream {
		f.write(w, r.Header.Get(idHeader))
		return
	}
	_ = connect.NewErrorWriter().Write(w, r, f.connectError()) // the client may be gone
}
