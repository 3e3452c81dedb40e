package server

import (
	"context"

	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/frontend/tcp"
)

// servePorts listens on the published ports, and lets the API change them. In a cluster it
// also carries private networks between the nodes.
func servePorts(ctx context.Context, api *sprites.Config) (stop func(), err error) {
	api.Machines.ServePeers(api.Nodes.Cluster)
	ports, err := tcp.Start(ctx, api.Machines, api.Nodes.Cluster, api.Router, api.Log)
	if err != nil {
		return nil, err
	}
	api.Ports.Publisher = ports
	return ports.Close, nil
}
