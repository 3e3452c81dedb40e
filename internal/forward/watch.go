package forward

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/roostvm/roost/internal/cluster"
	"github.com/roostvm/roost/internal/machine"
)

const (
	changesService = "changes"
	// maxUnsent is how far a node may fall behind another's changes.
	maxUnsent = 4096
	// nodesPoll is how often a watch looks whether nodes have come or gone.
	nodesPoll = 500 * time.Millisecond
)

// WatchOthers is the manager's Watch for an organization's machines on the other nodes. When it
// returns, they are watching. It calls lost when a change may have been missed, as when a node
// comes or goes, and the watcher must then begin again.
func (rt *Router) WatchOthers(ctx context.Context, org string, f func(machine.Change), lost func()) (stop func()) {
	if rt.Alone() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var following, begun sync.WaitGroup
	watched := rt.servingOthers()
	for _, node := range watched {
		begun.Add(1)
		following.Go(func() {
			if rt.followChanges(ctx, node, org, begun.Done, f); ctx.Err() == nil {
				lost()
			}
		})
	}
	begun.Wait()
	following.Go(func() {
		for ticks := time.Tick(nodesPoll); slices.Equal(rt.servingOthers(), watched); {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
		}
		lost()
	})
	return func() {
		cancel()
		following.Wait()
	}
}

func (rt *Router) servingOthers() (names []string) {
	for _, n := range rt.cfg.Cluster.Nodes() {
		if n.Serving && n.Role.RunsMachines() && !rt.IsHere(n.Name) {
			names = append(names, n.Name)
		}
	}
	return names
}

// followChanges returns when the node's stream ends, or when a node that did not answer does.
func (rt *Router) followChanges(ctx context.Context, node, org string, begun func(), f func(machine.Change)) {
	stream, err := rt.dialChanges(ctx, node, org)
	if begun(); err != nil {
		for ticks := time.Tick(2 * nodesPoll); err != nil; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				err = rt.cfg.Cluster.Call(ctx, node, pingService, nil, nil)
			}
		}
		return
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { stream.Close() })()
	for lines := json.NewDecoder(stream); ; {
		var change machine.Change
		if lines.Decode(&change) != nil {
			return
		}
		f(change)
	}
}

func (rt *Router) dialChanges(ctx context.Context, node, org string) (*cluster.Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, askPatience)
	defer cancel()
	return rt.cfg.Cluster.Dial(ctx, node, changesService, url.Values{"org": {org}})
}

func (rt *Router) sendChanges(w http.ResponseWriter, r *http.Request) {
	ctx, end := context.WithCancel(r.Context())
	defer end()
	org, changes := r.URL.Query().Get("org"), make(chan *machine.Change, maxUnsent)
	defer rt.cfg.Machines.Watch(func(c machine.Change) {
		if c.Before.Org != org && c.After.Org != org {
			return
		}
		select {
		case changes <- &c:
		default:
			end()
		}
	})()
	stream, err := cluster.Accept(w)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { stream.Close() })
	go func() {
		_, _ = stream.Read(make([]byte, 1)) // the other node sends nothing, so this returns when it leaves
		end()
	}()
	for lines := json.NewEncoder(stream); err == nil; {
		select {
		case change := <-changes:
			err = lines.Encode(change)
		case <-ctx.Done():
			return
		}
	}
}
