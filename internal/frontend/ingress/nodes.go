package ingress

import (
	"context"
	"errors"
	"net/http"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/sandbox"
)

// whereabouts is what a target stands for, on whichever node.
type whereabouts struct {
	target
	door machine.Door
	// sandbox is zero for any other machine, and for a sandbox that has ended.
	sandbox sandbox.Sandbox
	// away is zero unless the machine is another node's.
	away machine.Info
}

// find asks the database only in a cluster, and only about a machine that this node lacks.
func (in *Ingress) find(ctx context.Context, t target) (at whereabouts, err error) {
	at = whereabouts{target: t, door: in.Machines.Door(t.Ref)}
	at.sandbox, _ = in.sandboxOf(t)
	if at.door.ID != "" || in.Router.Alone() {
		return at, nil
	}
	var s sandbox.Sandbox
	if !t.byID {
		s.Info, err = in.Machines.Locate(ctx, machine.Ref{Org: t.Org, Name: t.Name})
	} else {
		s, err = in.sandboxes.Locate(ctx, t.sandboxID)
	}
	if fault.KindOf(err) == fault.NotFound {
		return at, nil
	} else if err != nil {
		return at, err
	}
	if s.Sandbox != nil {
		at.Ref, at.sandboxID, at.sandbox = s.Ref(), s.SandboxID(), s
	}
	if at.door = in.Machines.Door(s.Ref()); !in.Router.IsHere(s.Node) { // or it is being made, or has just arrived
		at.door, at.away = s.Door(), s.Info
	}
	return at, nil
}

// passedOn takes the result of forwarding a request that was let in, and reports whether the
// request has been answered. Only the machine's owners are told of its node.
func (in *Ingress) passedOn(w http.ResponseWriter, r *http.Request, t target, admitted admission, err error) bool {
	switch {
	case err == nil:
		return false
	case errors.Is(err, forward.ErrAnswered):
	case r.Context().Err() != nil:
		panic(http.ErrAbortHandler) // as in noAnswer
	case admitted.owner:
		page{status: http.StatusServiceUnavailable, Title: "The machine does not answer", Message: in.explain(r, err).Message}.showFor(w, r, t)
	default:
		siteDown(http.StatusServiceUnavailable).showFor(w, r, t)
	}
	return true
}

// onLeader is for the steps of a sign-in, which share one server's memory.
func (in *Ingress) onLeader(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := in.Router.ToLeader(w, r); err == nil {
			h.ServeHTTP(w, r)
		} else if !errors.Is(err, forward.ErrAnswered) {
			in.showError(w, r, err)
		}
	})
}
