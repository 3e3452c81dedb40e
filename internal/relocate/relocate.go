// Package relocate decides what leaves a node of a cluster, and where it goes: in a move, a
// drain and a failover. The machine package carries it there.
package relocate

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/forward"
	"github.com/roostvm/roost/internal/machine"
)

// Service is one node's part. It is nil on a single host, and then refuses everything.
type Service struct {
	Cluster  *cluster.Cluster
	Router   *forward.Router
	Machines *machine.Manager
	Log      *slog.Logger
}

var errSingleHost = fault.New(fault.Conflict, "this server is a single host, so there is no other node; to take a machine to another server, run: roost export")

// Item is what became of one machine, volume or image.
type Item struct {
	machine.Fate
	// Problem says why it has stayed where it was.
	Problem string
}

func itemsOf(fates []machine.Fate) (items []Item) {
	for _, f := range fates {
		items = append(items, Item{Fate: f})
	}
	return items
}

// stayed returns no items if the cause is that they have been deleted, or have gone already.
func (s *Service) stayed(owners []machine.Owner, cause error) (items []Item) {
	problem := "the server failed; the log of the node " + s.Cluster.Name() + " has the cause"
	if f, ok := errors.AsType[*fault.Error](cause); !ok {
		s.Log.Error("cannot give something to another node", "what", owners[0].String(), "error", cause)
	} else if problem = f.Message; f.Kind == fault.NotFound {
		return nil
	}
	for _, o := range owners {
		items = append(items, Item{Fate: machine.Fate{Owner: o}, Problem: problem})
	}
	return items
}

// choose returns a node in the group's region that can run all of it. asked, if set, is the
// only one that will do.
func (s *Service) choose(ctx context.Context, g machine.Group, asked string) (node string, err error) {
	need := forward.Need{Region: s.Router.RegionOf(g.Node), SameRegion: true, Except: g.Node, Node: asked, MemoryBytes: g.MemoryBytes()}
	isolations := g.Isolations()
	if len(isolations) == 0 {
		need.Key = g.Org // so that one machine can still have several of its volumes
	}
	if g.NeedsVM() {
		isolations = append(isolations, "vm")
	}
	// A node with vm, which sorts last, nearly always has the other too.
	for _, need.Isolation = range slices.Backward(isolations) {
		if need.Node, err = s.Router.Choose(ctx, need); err != nil {
			return "", err
		}
		need.MemoryBytes = 0
	}
	return s.Router.Choose(ctx, need)
}

// chooseForImage asks for no region, since every node uses every image.
func (s *Service) chooseForImage(ctx context.Context, image machine.Owner) (string, error) {
	return s.Router.Choose(ctx, forward.Need{Except: image.Node, Key: image.Org + "/" + image.Name})
}

// MoveOptions describes a move.
type MoveOptions struct {
	// To is empty for the node that fits best.
	To string
	// Together takes along the machines that read the same volumes.
	Together bool
	// Stop shuts down a machine whose memory cannot be saved, and boots it on the other node.
	Stop bool
}

// Move gives one of this node's machines to another. To move it here changes nothing.
func (s *Service) Move(ctx context.Context, m machine.Info, o MoveOptions) ([]Item, error) {
	if s == nil {
		return nil, errSingleHost
	}
	g, err := s.Machines.GroupOf(ctx, m.Ref())
	if err != nil {
		return nil, err
	}
	if o.To == g.Node {
		return itemsOf([]machine.Fate{{Owner: machine.Owner{Kind: machine.OwnerMachine, Org: m.Org, Name: m.Name, Node: g.Node}, State: m.State}}), nil
	}
	if err := g.CheckAlone(m.Name); err != nil && !o.Together {
		return nil, err
	}
	return s.move(ctx, g, o)
}

func (s *Service) move(ctx context.Context, g machine.Group, o MoveOptions) ([]Item, error) {
	to, err := s.choose(ctx, g, o.To)
	if err != nil {
		return nil, err
	}
	fates, err := s.Machines.Move(ctx, g, to, o.Stop)
	return itemsOf(fates), err
}
