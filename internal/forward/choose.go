package forward

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
)

const (
	// placedFor is how long a placement counts against a node, until its reports show it.
	placedFor = 15 * time.Second
	// lowDisk is the free space under which a node refuses to make anything.
	lowDisk = 2 << 30
)

// Need is what a machine, a volume or a build asks of its node. A zero field asks nothing.
type Need struct {
	Region string
	// SameRegion makes an empty Region ask for a node that has none.
	SameRegion bool
	// Node is the only one that will do. Because says why, if the user did not name it.
	Node, Because string
	// Except is a node that will not do.
	Except    string
	Isolation string
	// MemoryBytes counts against the chosen node for a while, so that a burst spreads.
	MemoryBytes int64
	// Near is chosen if it fits. Failing that, all with the same Key get the same node.
	Near, Key string
}

type placement struct {
	node  string
	bytes int64
	at    time.Time
}

// Choose returns the node that fits with the most free memory, or a fault that says which
// condition none meets. Free memory is no condition, since a node makes room by hibernating.
func (rt *Router) Choose(ctx context.Context, need Need) (string, error) {
	if rt.Alone() {
		return "", rt.Fits(need)
	}
	nodes, err := fitting(rt.cfg.Cluster.Nodes(), need, rt.answers)
	if err != nil && rt.cfg.Cluster.Refresh(ctx) == nil {
		nodes, err = fitting(rt.cfg.Cluster.Nodes(), need, rt.answers)
	}
	if err != nil {
		return "", err
	}
	return rt.best(nodes, need, time.Now()), nil
}

// Fits refuses a region or a node that a single host is not.
func (rt *Router) Fits(need Need) error {
	switch own := rt.RegionOf(""); {
	case !rt.Alone():
	case need.Node != "":
		return fault.New(fault.Invalid, "this server is a single host, and has no node %.80q; leave the node out", need.Node)
	case need.Region != "" && own == "":
		return fault.New(fault.Invalid, "this server is a single host in no region; leave the region out, or start the server with --region %.80s", need.Region)
	case need.Region != "" && need.Region != own:
		return fault.New(fault.Invalid, "this server is a single host in the region %s, not %.80q; leave the region out", own, need.Region)
	}
	return nil
}

// HasRegion reports whether any node is in that region.
func (rt *Router) HasRegion(region string) bool {
	return rt.RegionOf("") == region || !rt.Alone() && slices.ContainsFunc(rt.cfg.Cluster.Nodes(), func(n cluster.Node) bool { return n.Region == region })
}

// fitting narrows the nodes by one condition after another.
func fitting(nodes []cluster.Node, need Need, answers func(cluster.Node) bool) (_ []cluster.Node, err error) {
	scope := "no node"
	narrow := func(kind fault.Kind, meets func(cluster.Node) bool, lack string) {
		if left := keep(nodes, meets); len(left) > 0 {
			nodes = left
		} else if err == nil && need.Node != "" {
			err = fault.New(kind, "%sthe node %s %s; see: roost node list", need.Because, need.Node, lack)
		} else if err == nil {
			err = fault.New(kind, "%s fits, since each %s; see: roost node list", scope, lack)
		}
	}
	if need.Node != "" {
		if nodes = keep(nodes, func(n cluster.Node) bool { return n.Name == need.Node }); len(nodes) == 0 {
			return nil, fault.New(fault.Invalid, "there is no node %.80q; run: roost node list", need.Node)
		} else if !answers(nodes[0]) {
			return nil, errDown(nodes[0])
		}
	}
	narrow(fault.Conflict, func(n cluster.Node) bool { return n.Role.RunsMachines() }, "has the role api, and runs no machines")
	if inRegion := func(n cluster.Node) bool { return n.Region == need.Region }; need.Region != "" {
		narrow(fault.Invalid, inRegion, fmt.Sprintf("is in another region than %.80q (%s)", need.Region, regionsOf(nodes)))
		scope += fmt.Sprintf(" in the region %.80q", need.Region)
	} else if need.SameRegion {
		narrow(fault.Invalid, inRegion, fmt.Sprintf("is in another region (%s)", regionsOf(nodes)))
		scope += " without a region"
	}
	narrow(fault.Conflict, func(n cluster.Node) bool { return n.Name != need.Except }, "is the one to be left")
	narrow(fault.Unavailable, answers, "is unreachable")
	if need.Isolation != "" && need.Isolation != "auto" {
		narrow(fault.Invalid, func(n cluster.Node) bool { return slices.Contains(n.Boundaries, need.Isolation) }, fmt.Sprintf("lacks the isolation %.80q", need.Isolation))
		scope += fmt.Sprintf(" with the isolation %.80s", need.Isolation)
	}
	narrow(fault.Unavailable, func(n cluster.Node) bool { return !n.Draining }, "is draining, and takes nothing new")
	return nodes, err
}

func regionsOf(nodes []cluster.Node) string {
	var regions []string
	for _, n := range nodes {
		regions = append(regions, cmp.Or(n.Region, "none"))
	}
	slices.Sort(regions)
	return strings.Join(slices.Compact(regions), ", ")
}

// best leaves it to a node that is short of space to refuse, if all are.
func (rt *Router) best(nodes []cluster.Node, need Need, now time.Time) string {
	if roomy := keep(nodes, func(n cluster.Node) bool { return n.FreeDisk >= lowDisk }); len(roomy) > 0 {
		nodes = roomy
	}
	rt.mu.Lock()
	defer rt.mu.Unlock()
	rt.placed = slices.DeleteFunc(rt.placed, func(p placement) bool { return now.Sub(p.at) > placedFor })
	recent := map[string]int64{}
	for _, p := range rt.placed {
		recent[p.node] += p.bytes
	}
	chosen := slices.MaxFunc(nodes, func(a, b cluster.Node) int {
		switch {
		case a.Name == need.Near:
			return 1
		case b.Name == need.Near:
			return -1
		case need.Key != "": // a node that comes or goes changes only the keys that are its own
			x, y := sha256.Sum256([]byte(need.Key+" "+a.Name)), sha256.Sum256([]byte(need.Key+" "+b.Name))
			return slices.Compare(x[:], y[:])
		}
		return cmp.Compare(a.FreeMemory-recent[a.Name], b.FreeMemory-recent[b.Name])
	})
	// A size that the node will refuse must not close it to others.
	if bytes := min(need.MemoryBytes, chosen.FreeMemory); bytes > 0 {
		rt.placed = append(rt.placed, placement{chosen.Name, bytes, now})
	}
	return chosen.Name
}

// ToChosen is To for a request that makes something. need is called only on the first node,
// and only in a cluster.
func (rt *Router) ToChosen(w http.ResponseWriter, r *http.Request, need func() (Need, error)) error {
	if rt.Alone() || journeyOf(r.Context()).hops > 0 {
		return nil
	}
	wanted, err := need()
	if err != nil {
		return err
	}
	for range rt.cfg.Cluster.Nodes() { // Choose passes over one that could not be dialled
		var node string
		if node, err = rt.Choose(r.Context(), wanted); err != nil {
			return err
		}
		if err = rt.To(w, r, node); !isDown(err) {
			return err
		}
	}
	return err
}
