package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Member is a node as an operator sees it.
type Member struct {
	Node
	Leader   bool
	Machines int64
}

// Members reads the nodes afresh. A single host has none.
func (c *Cluster) Members(ctx context.Context) ([]Member, error) {
	if c == nil {
		return nil, nil
	}
	if err := c.Refresh(ctx); err != nil {
		return nil, err
	}
	counts, err := c.cfg.Store.Read.CountMachinesByNode(ctx)
	machines := map[string]int64{}
	for _, count := range counts {
		machines[count.Node] = count.Machines
	}
	var members []Member
	s := c.sight()
	for _, n := range s.nodes {
		members = append(members, Member{Node: n, Leader: n.Name == s.leader, Machines: machines[n.Name]})
	}
	return members, err
}

// SetDraining says whether a node is closed to new machines.
func (c *Cluster) SetDraining(ctx context.Context, name string, draining bool) error {
	return c.change(ctx, func(q *store.Queries) error {
		rows, err := q.SetNodeDraining(ctx, store.SetNodeDrainingParams{Name: name, Draining: draining})
		if err == nil && rows == 0 {
			return errNoNode(name)
		}
		return err
	})
}

// Remove takes a node without machines or volumes out of the cluster. When it returns, the
// node can write nothing, and the nodes that could be told refuse its certificate.
func (c *Cluster) Remove(ctx context.Context, name string) error {
	return c.change(ctx, func(q *store.Queries) error {
		row, err := q.GetNode(ctx, name)
		if errors.Is(err, store.ErrNotFound) || err == nil && row.PublicKey == "" {
			return errNoNode(name)
		} else if err != nil {
			return err
		}
		// First, since this waits for the node's writes, which may give it a machine.
		if err := q.RemoveNode(ctx, name); err != nil {
			return err
		}
		if has, err := q.NodeHoldings(ctx, name); err != nil {
			return err
		} else if has.Machines+has.Volumes > 0 {
			return fault.New(fault.Conflict, "the node %s has %s; first run: roost node drain %[1]s", name, inWords(has))
		}
		if left, err := q.ListNodes(ctx); err != nil {
			return err
		} else if len(left) == 0 {
			return fault.New(fault.Conflict, "%s is the only node; to end the cluster, run there: roost uninstall", name)
		}
		return errors.Join(
			q.DeleteJoinTokens(ctx, store.DeleteJoinTokensParams{PublicKey: row.PublicKey}),
			q.DeleteCachedStepsOnNode(ctx, name),
			q.RetireUsageSubjects(ctx, store.RetireUsageSubjectsParams{Node: name, Now: time.Now().UnixMilli()}),
			q.FailUnfinishedTemplateBuilds(ctx, store.FailUnfinishedTemplateBuildsParams{
				Node: name, Reason: "the node that ran the build was removed", FinishedAt: time.Now().UnixMilli(),
			}))
	})
}

// change writes to the nodes' records, and has every node read them.
func (c *Cluster) change(ctx context.Context, write func(*store.Queries) error) error {
	if c == nil {
		return errSingleHost
	}
	if err := c.cfg.Store.Write(ctx, write); err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx)
	c.Announce(ctx)    // first, while a removed node can still be told
	_ = c.Refresh(ctx) // or the next upkeep does
	return nil
}

func inWords(has store.NodeHoldingsRow) string {
	var parts []string
	add := func(n int64, noun string) {
		if n == 1 {
			parts = append(parts, "1 "+noun)
		} else if n > 1 {
			parts = append(parts, fmt.Sprintf("%d %ss", n, noun))
		}
	}
	add(has.Machines, "machine")
	add(has.Volumes, "volume")
	return strings.Join(parts, " and ")
}
