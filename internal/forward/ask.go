package forward

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/jsonapi"
)

// Question is something that one node asks of another, for a request that it serves itself.
// It names the service. Both types are sent as JSON.
type Question[In, Out any] string

// Answer has f answer the question on this node.
func (q Question[In, Out]) Answer(rt *Router, f func(context.Context, In) (Out, error)) {
	if rt.Alone() {
		return
	}
	rt.cfg.Cluster.Handle(string(q), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		var out Out
		err := jsonapi.Read(r, &in)
		if err == nil {
			out, err = f(r.Context(), in)
		}
		if err == nil {
			jsonapi.Write(w, http.StatusOK, out)
			return
		}
		if fault.KindOf(err) == fault.Internal && r.Context().Err() == nil {
			rt.cfg.Log.Error("cannot answer a node", "question", string(q), "error", err)
		}
		cluster.Refuse(w, err)
	}))
}

// Ask puts the question to another node. One that cannot be reached gives a fault of the
// kind Unavailable.
func (q Question[In, Out]) Ask(ctx context.Context, rt *Router, node string, in In) (out Out, _ error) {
	if err := rt.Reach(ctx, node); err != nil {
		return out, err
	}
	err := rt.cfg.Cluster.Call(ctx, node, string(q), in, &out)
	if _, refused := errors.AsType[*fault.Error](err); err != nil && ctx.Err() == nil && (!refused || errors.Is(err, cluster.ErrNodeDown)) {
		err = rt.Unanswered(node, err)
	}
	return out, err
}

// Reply is one node's answer.
type Reply[Out any] struct {
	Node  string
	Value Out
	Err   error
}

// AskOthers puts the question to every other node that may have machines, at once.
func (q Question[In, Out]) AskOthers(ctx context.Context, rt *Router, in In) []Reply[Out] {
	if rt.Alone() {
		return nil
	}
	others := keep(rt.cfg.Cluster.Nodes(), func(n cluster.Node) bool { return n.Role.RunsMachines() && !rt.IsHere(n.Name) })
	replies := make([]Reply[Out], len(others))
	var asking sync.WaitGroup
	for i, n := range others {
		asking.Go(func() {
			value, err := q.Ask(ctx, rt, n.Name, in)
			replies[i] = Reply[Out]{n.Name, value, err}
		})
	}
	asking.Wait()
	return replies
}
