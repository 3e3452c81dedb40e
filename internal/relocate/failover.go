package relocate

import (
	"context"
	"errors"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

const (
	watchInterval = 500 * time.Millisecond
	// outageGrace keeps a server's restart, and the database's, from counting as a node's outage.
	outageGrace = 10 * time.Second
	// stuckPause is the time between attempts for what could not fail over.
	stuckPause = 5 * time.Second
)

var errTooSoon = fault.New(fault.Unavailable,
	"the node is back, or may only need time to return after a break in the database; try again shortly, and see: roost node list")

// Failover gives what a node without a lease has to others, as of the last backups. With
// discard, what has no backup is deleted.
func (s *Service) Failover(ctx context.Context, node string, discard bool, progress Progress) error {
	if s == nil {
		return errSingleHost
	}
	if err := s.Cluster.Refresh(ctx); err != nil {
		return err
	}
	if n, err := s.Cluster.Node(ctx, node); err != nil {
		return err
	} else if n.Live {
		return fault.New(fault.Conflict, "the node %s still has its lease, so its machines may be running; "+
			"if it has only just gone, try again shortly; to move them and lose nothing, run: roost node drain %[1]s", node)
	}
	return s.failover(ctx, node, 0, discard, progress)
}

// failover takes the fence for each decision, and ends as soon as it cannot.
func (s *Service) failover(ctx context.Context, node string, overFor time.Duration, discard bool, progress Progress) error {
	mg, t := s.Machines, &tally{progress: progress, stuck: map[machine.Owner]bool{}}
	fence := func(ctx context.Context, q *store.Queries) error {
		taken, err := s.Cluster.TakeFence(ctx, q, node, overFor)
		if err == nil && !taken {
			return errTooSoon
		}
		return err
	}
	var discarded []machine.Fate
	err := mg.FinishFor(ctx, node, fence)
	if err == nil && discard {
		discarded, err = mg.Discard(ctx, node, fence)
	}
	if err != nil {
		return err
	}
	groups, images, err := s.left(ctx, node, t)
	t.total += len(discarded)
	if t.tell(itemsOf(discarded)); err != nil {
		return err
	}
	tell := func(owners []machine.Owner, items []Item, err error) error {
		if errors.Is(err, errTooSoon) || err != nil && ctx.Err() != nil {
			return err
		} else if err != nil {
			items = s.stayed(owners, err)
		}
		t.tell(items)
		return nil
	}
	for _, g := range groups {
		items, err := s.failGroupOver(ctx, g, fence)
		if err := tell(g.Members(), items, err); err != nil {
			return err
		}
	}
	for _, image := range images {
		items, err := s.giveImage(ctx, image, func(ctx context.Context, image machine.Owner, to string) error {
			return mg.FailOverImage(ctx, image, to, fence)
		})
		if err := tell([]machine.Owner{image}, items, err); err != nil {
			return err
		}
	}
	return nil
}

func (s *Service) failGroupOver(ctx context.Context, g machine.Group, fence machine.Fence) ([]Item, error) {
	if err := s.Machines.CheckBackedUp(ctx, g); err != nil {
		return nil, err
	}
	to, err := s.choose(ctx, g, "")
	if err != nil {
		return nil, err
	}
	fates, err := s.Machines.FailOver(ctx, g, to, fence)
	return itemsOf(fates), err
}

// outage is what the leader knows of a node's present one.
type outage struct {
	since    time.Time
	reported bool
	next     time.Time
	// logged has the problems that have been.
	logged map[string]bool
}

// Watch is the leader's work: it fails over the nodes that ask for that, and tells the machines
// that wait. It returns when ctx ends.
func (s *Service) Watch(ctx context.Context) {
	outages := map[string]*outage{}
	for ticks := time.Tick(watchInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		for _, n := range s.Cluster.Nodes() {
			if n.Live || n.LastSeen.IsZero() || !n.Role.RunsMachines() {
				continue
			}
			if o := outages[n.Name]; o == nil || !o.since.Equal(n.LastSeen) {
				outages[n.Name] = &outage{since: n.LastSeen, logged: map[string]bool{}}
			}
			s.attend(ctx, n, outages[n.Name])
		}
	}
}

func (s *Service) attend(ctx context.Context, n cluster.Node, o *outage) {
	logOnce := func(message string, cause string) {
		if ctx.Err() == nil && !o.logged[message+cause] {
			o.logged[message+cause] = true
			s.Log.Warn(message, "node", n.Name, "cause", cause)
		}
	}
	if n.FailoverAfter > 0 && n.DownFor >= n.FailoverAfter && time.Now().After(o.next) {
		err := s.failover(ctx, n.Name, n.FailoverAfter, false, func(item Item, _ int) {
			if item.Problem != "" {
				logOnce("cannot fail over "+item.String(), item.Problem)
			}
		})
		if !errors.Is(err, errTooSoon) {
			if o.next = time.Now().Add(stuckPause); err != nil {
				logOnce("cannot fail over", err.Error())
			}
		}
	}
	if !o.reported && n.DownFor >= outageGrace && s.Cluster.HeldFor() >= outageGrace {
		err := s.Machines.ReportOutage(ctx, n.Name)
		if o.reported = err == nil; err != nil {
			logOnce("cannot tell of a node that is down", err.Error())
		}
	}
}
