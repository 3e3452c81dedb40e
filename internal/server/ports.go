package server

import (
	"context"

	"github.com/roostvm/roost/internal/frontend/sprites"
	"github.com/roostvm/roost/internal/frontend/tcp"
)

// servePorts listens on the published ports, and lets the API change them.
func servePorts(ctx context.Context, api *sprites.Config) (stop func(), err error) {
	ports, err := tcp.Start(ctx, api.Machines, api.Log)
	if err != nil {
		return nil, err
	}
	api.Ports.Publisher = ports
	return ports.Close, nil
}
