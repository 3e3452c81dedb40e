package forward

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

const (
	// A request waits this long for a node to take the lead, and looks at this interval.
	leaderPatience, leaderPoll = 5 * time.Second, 100 * time.Millisecond
)

// Unreachable is shown as the state of a machine whose node does not answer. No record has it.
const Unreachable machine.State = "unreachable"

// downError is the fault of a node that has not been sent the request.
type downError struct{ error }

func (d downError) Unwrap() error { return d.error }

func errDown(n cluster.Node) error {
	since, then := "", "its machines wait for it, so start its server again"
	if !n.LastSeen.IsZero() {
		since = " since " + n.LastSeen.Format(time.RFC3339)
	}
	if n.FailoverAfter > 0 {
		then = fmt.Sprintf("unless it is back within %v, its machines restart elsewhere, so try again then", n.FailoverAfter)
	}
	return downError{fault.New(fault.Unavailable, "the node %s has been unreachable%s; %s, and see: roost node list", n.Name, since, then)}
}

func isDown(err error) bool {
	_, down := errors.AsType[downError](err)
	return down
}

// Reach returns a fault that says since when a node has not been serving, if it is not.
func (rt *Router) Reach(ctx context.Context, node string) error {
	if rt.IsHere(node) {
		return nil
	}
	n, err := rt.cfg.Cluster.Node(ctx, node)
	if fault.KindOf(err) == fault.NotFound {
		return fault.New(fault.Unavailable, "the node %.80q has left the cluster; see: roost node list", node)
	} else if err == nil && !n.Serving {
		return errDown(n)
	}
	return err
}

// Unanswered returns the same fault for a node that could not be dialled, although its lease runs.
func (rt *Router) Unanswered(node string, cause error) error {
	if rt.answers(rt.node(node)) {
		rt.cfg.Log.Warn("cannot reach a node", "node", node, "error", cause)
		ctx, cancel := context.WithTimeout(context.Background(), databasePatience)
		defer cancel()
		_ = rt.cfg.Cluster.Refresh(ctx) // or its last renewal would soon pass for a new one
	}
	n := rt.node(node)
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.silent[node] = n.LastSeen
	return errDown(n)
}

// node has only the name of one that has been removed.
func (rt *Router) node(name string) cluster.Node {
	nodes := rt.cfg.Cluster.Nodes()
	if i, found := slices.BinarySearchFunc(nodes, name, func(n cluster.Node, name string) int { return strings.Compare(n.Name, name) }); found {
		return nodes[i]
	}
	return cluster.Node{Name: name}
}

// answers is false from a failure to dial a node until its next renewal.
func (rt *Router) answers(n cluster.Node) bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return n.Serving && !rt.silent[n.Name].Equal(n.LastSeen)
}

// workers returns the nodes that may have machines, and answer.
func (rt *Router) workers() []cluster.Node {
	return keep(rt.cfg.Cluster.Nodes(), func(n cluster.Node) bool { return n.Role.RunsMachines() && rt.answers(n) })
}

func keep[T any](list []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !wanted(item) })
}

// RegionOf returns a node's region.
func (rt *Router) RegionOf(node string) string {
	switch {
	case rt == nil:
		return ""
	case rt.IsHere(node):
		return rt.cfg.Region
	}
	return rt.node(node).Region
}

// StateOf returns a machine's state, or else Unreachable and when its node was last heard of.
func (rt *Router) StateOf(m machine.Info) (machine.State, time.Time) {
	if !rt.IsHere(m.Node) {
		if n := rt.node(m.Node); !rt.answers(n) {
			return Unreachable, n.LastSeen
		}
	}
	return m.State, time.Time{}
}

// Left returns the node that a machine has gone to, or "" if it is this node's or nobody's.
func (rt *Router) Left(ctx context.Context, id string) string {
	if rt.Alone() || id == "" {
		return ""
	}
	// The manager hears of a move only after its commit.
	if row, err := rt.cfg.Store.Read.GetMachine(ctx, id); err == nil && !rt.IsHere(row.Node) {
		return row.Node
	}
	return ""
}

// Follow is To for a request that has found its machine gone, and so has done nothing. It
// returns nil unless the machine has moved.
func (rt *Router) Follow(w http.ResponseWriter, r *http.Request, machineID string) error {
	node := rt.Left(r.Context(), machineID)
	if node != "" && !isWhole(r) {
		return fault.New(fault.Unavailable, "the machine moved to the node %s during the request; send it again", node)
	}
	return rt.To(w, r, node)
}

var errNoLeader = fault.New(fault.Unavailable, "the node that leads the cluster serves this, and does not answer; try again shortly, when another has taken over")

// ToLeader is To for what lives in the leader's memory.
func (rt *Router) ToLeader(w http.ResponseWriter, r *http.Request) error {
	if rt.Alone() {
		return nil
	}
	c, ctx := rt.cfg.Cluster, r.Context()
	stale := journeyOf(ctx).hops > 0 // another node took this one for the leader
	for end := time.Now().Add(leaderPatience); !c.Leads(); stale = true {
		if stale {
			if err := c.Refresh(ctx); err != nil {
				return err
			}
		}
		if leader, ok := c.Leader(); ok && leader != c.Name() {
			// These may be a stranger's, who is told no node's name.
			if err := rt.To(w, r, leader); err == nil || errors.Is(err, ErrAnswered) {
				return err
			} else if !isDown(err) {
				return errNoLeader
			}
		}
		if time.Now().After(end) {
			return errNoLeader
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(leaderPoll):
		}
	}
	return nil
}

// ToWorker is To for a question that any node with machines can answer better than one without.
func (rt *Router) ToWorker(w http.ResponseWriter, r *http.Request) error {
	if rt.Alone() || rt.cfg.Cluster.Self().Role.RunsMachines() {
		return nil
	}
	for _, n := range rt.workers() {
		if err := rt.To(w, r, n.Name); !isDown(err) {
			return err
		}
	}
	return nil
}
