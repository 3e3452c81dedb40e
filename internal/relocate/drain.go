package relocate

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
)

const (
	movesAtOnce = 4
	// maxPasses bounds how often a drain looks again, for what was forked or regrouped meanwhile.
	maxPasses = 5
)

// SetDraining closes a node to new machines, or opens it again.
func (s *Service) SetDraining(ctx context.Context, node string, draining bool) error {
	if s == nil {
		return errSingleHost
	}
	return s.Cluster.SetDraining(ctx, node, draining)
}

// Progress is told of each item, one at a time, and of how many are known in all.
type Progress func(item Item, total int)

// tally counts the items of a drain or a failover.
type tally struct {
	progress Progress

	mu          sync.Mutex
	told, total int
	stuck       map[machine.Owner]bool
}

func (t *tally) tell(items []Item) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, item := range items {
		if t.told++; item.Problem != "" {
			t.stuck[item.Owner] = true
		}
		t.progress(item, max(t.total, t.told))
	}
}

// left lists what a node has that has not been found stuck.
func (s *Service) left(ctx context.Context, node string, t *tally) ([]machine.Group, []machine.Owner, error) {
	groups, err := s.Machines.GroupsOn(ctx, node)
	if err != nil {
		return nil, nil, err
	}
	images, err := s.Machines.ImagesOn(ctx, node)
	stuck := func(o machine.Owner) bool { return t.stuck[o] }
	groups = slices.DeleteFunc(groups, func(g machine.Group) bool { return slices.ContainsFunc(g.Members(), stuck) })
	images = slices.DeleteFunc(images, stuck)
	t.total = t.told + len(images)
	for _, g := range groups {
		t.total += len(g.Members())
	}
	return groups, images, err
}

// Drain moves all that it can off this node, which must be draining. It begins no more moves
// once ctx has ended. A machine whose memory cannot be saved is shut down, and boots again.
func (s *Service) Drain(ctx context.Context, progress Progress) error {
	node, t := s.Cluster.Name(), &tally{progress: progress, stuck: map[machine.Owner]bool{}}
	for pass := 1; ; pass++ {
		groups, images, err := s.left(ctx, node, t)
		switch {
		case err != nil:
			return err
		case len(groups)+len(images) == 0:
			return s.Machines.Salvage(ctx)
		case pass > maxPasses:
			return fault.New(fault.Conflict, "the machines of %s keep making more; run the drain again", node)
		}
		var moves errgroup.Group
		moves.SetLimit(movesAtOnce)
		begin := func(owners []machine.Owner, move func() ([]Item, error)) {
			moves.Go(func() error {
				if !s.Cluster.Self().Draining {
					return fault.New(fault.Conflict, "the node %s has been undrained, so the rest stays there", node)
				} else if ctx.Err() != nil {
					return ctx.Err()
				}
				items, err := move()
				if err != nil && ctx.Err() == nil {
					items = s.stayed(owners, err)
				}
				t.tell(items)
				return ctx.Err()
			})
		}
		for _, g := range groups {
			begin(g.Members(), func() ([]Item, error) { return s.move(ctx, g, MoveOptions{Stop: true}) })
		}
		for _, image := range images {
			begin([]machine.Owner{image}, func() ([]Item, error) { return s.giveImage(ctx, image, s.Machines.MoveImage) })
		}
		if err := moves.Wait(); err != nil {
			return err
		}
	}
}

func (s *Service) giveImage(ctx context.Context, image machine.Owner, give func(context.Context, machine.Owner, string) error) ([]Item, error) {
	to, err := s.chooseForImage(ctx, image)
	if err == nil {
		err = give(ctx, image, to)
	}
	if err != nil {
		return nil, err
	}
	image.Node = to
	return itemsOf([]machine.Fate{{Owner: image}}), nil
}
