package cluster

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Report is what a node tells the others with each renewal.
type Report struct {
	// FreeMemory is what machines can yet have, less the node's reserve.
	FreeMemory int64 `json:"free_memory"`
	FreeDisk   int64 `json:"free_disk"`
	// Boundaries are those that new machines can have, and Isolation the one that auto gives.
	Boundaries []string `json:"boundaries"`
	Isolation  string   `json:"isolation"`
	// Addresses are all of the host's, which no guest may reach.
	Addresses []netip.Addr `json:"addresses"`
}

// Node is a member of the cluster, as it was last read.
type Node struct {
	Name, Region, Address, Version string
	Role                           Role
	// Live says that its lease runs, and Serving that its server answers too, as far as is known.
	Live, Serving, Draining bool
	// FailoverAfter is how long its machines wait for it after its lease. Zero means for ever.
	FailoverAfter time.Duration
	// DownFor is how long its lease has been over.
	DownFor time.Duration
	// LastSeen is zero for a node that has never started.
	LastSeen time.Time
	Report

	key string
}

// sight is one reading of the cluster. It never changes.
type sight struct {
	nodes  []Node // in order of name
	leader string
}

func (s *sight) find(name string) (Node, bool) {
	i, found := slices.BinarySearchFunc(s.nodes, name, func(n Node, name string) int { return strings.Compare(n.Name, name) })
	if !found {
		return Node{}, false
	}
	return s.nodes[i], true
}

type view struct {
	latest atomic.Pointer[sight]
	// refreshing holds a value during a reading. begun counts those, and read is the count at
	// the last that succeeded.
	refreshing chan struct{}
	begun      atomic.Int64
	read       int64

	mu        sync.Mutex
	onRefresh []func([]Node)
}

var singleHost = &sight{leader: store.LocalNode, nodes: []Node{{Name: store.LocalNode, Role: All, Live: true, Serving: true}}}

func (c *Cluster) sight() *sight {
	if c == nil {
		return singleHost
	}
	return c.view.latest.Load()
}

// Nodes returns the members in order of name, as they were a few seconds ago at most. The
// caller must not change the result.
func (c *Cluster) Nodes() []Node { return c.sight().nodes }

// Self is this node, among Nodes.
func (c *Cluster) Self() Node {
	self, _ := c.sight().find(c.Name())
	return self
}

// Node finds a member. It reads the database before it says that there is none, or that
// it is not serving.
func (c *Cluster) Node(ctx context.Context, name string) (Node, error) {
	if n, _ := c.sight().find(name); n.Serving {
		return n, nil
	}
	if err := c.Refresh(ctx); err != nil {
		return Node{}, err
	}
	n, found := c.sight().find(name)
	if !found {
		return Node{}, errNoNode(name)
	}
	return n, nil
}

func errNoNode(name string) error {
	return fault.New(fault.NotFound, "there is no node %.80q; run: roost node list", name)
}

// OnRefresh calls f, which must not block, now and after each reading of the nodes.
func (c *Cluster) OnRefresh(f func([]Node)) {
	if c != nil {
		c.view.mu.Lock()
		defer c.view.mu.Unlock()
		c.view.onRefresh = append(c.view.onRefresh, f)
	}
	f(c.Nodes())
}

// Refresh reads the nodes again, and cuts the connections of those that are no longer live.
// Callers that come together share a reading.
func (c *Cluster) Refresh(ctx context.Context) error {
	if c == nil {
		return nil
	}
	ctx, cancel := c.briefly(ctx)
	defer cancel()
	v := &c.view
	asked := v.begun.Load()
	select {
	case v.refreshing <- struct{}{}:
		defer func() { <-v.refreshing }()
	case <-ctx.Done():
		return store.ErrUnreachable
	}
	if v.read > asked {
		return nil
	}
	number := v.begun.Add(1)
	s, err := look(ctx, c.cfg.Store.Read)
	if store.IsDown(err) {
		return store.ErrUnreachable
	} else if err != nil {
		return err
	}
	v.read = number
	v.latest.Store(s)
	c.peers.cutAllBut(s)
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, f := range v.onRefresh {
		f(s.nodes)
	}
	return nil
}

func look(ctx context.Context, q *store.Queries) (*sight, error) {
	now, err := q.Clock(ctx)
	if err != nil {
		return nil, err
	}
	rows, err := q.ListNodes(ctx)
	if err != nil {
		return nil, err
	}
	s := &sight{}
	for _, row := range rows {
		s.nodes = append(s.nodes, nodeOf(row, now))
	}
	slices.SortFunc(s.nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) }) // a collation may ignore hyphens
	cluster, err := q.GetCluster(ctx)
	if cluster.LeaderUntil > now {
		s.leader = cluster.Leader
	}
	return s, err
}

func nodeOf(row store.Node, now int64) Node {
	n := Node{
		Name: row.Name, Region: row.Region, Address: row.Address, Version: row.Version, Role: Role(row.Role), key: row.PublicKey,
		Live: row.LeaseUntil > now, Draining: row.Draining, FailoverAfter: time.Duration(row.FailoverAfter) * time.Millisecond,
	}
	n.Serving = n.Live && row.Serving
	if row.SeenAt != 0 {
		n.LastSeen, n.DownFor = time.UnixMilli(row.SeenAt).UTC(), time.Duration(max(now-row.LeaseUntil, 0))*time.Millisecond
	}
	_ = json.Unmarshal([]byte(row.Report), &n.Report) // a node that is starting has none
	return n
}
