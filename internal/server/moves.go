package server

import (
	"context"
	"sync"

	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/relocate"
)

// serveMoves does nothing on a single host. It needs the router.
func (n *node) serveMoves(ctx context.Context, api *sprites.Config) (stop func()) {
	if n.cluster == nil {
		return func() {}
	}
	service := &relocate.Service{Cluster: n.cluster, Router: api.Router, Machines: n.machines, Log: api.Log}
	api.Moves.Service = service
	n.machines.ServeMoves(n.cluster)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { n.cluster.WhileLeader(ctx, service.Watch) })
	return func() {
		cancel()
		watching.Wait()
	}
}
