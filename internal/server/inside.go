package server

import (
	"context"

	"github.com/roostvm/roost/internal/frontend/sprites"
)

// serveInside answers the requests that machines send to their API sockets.
func serveInside(_ context.Context, config *sprites.Config) (stop func(), err error) {
	server, stopped := sprites.NewInside(*config), make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(config.Machines.Callers()) // fails only when it is closed
	}()
	return func() {
		server.Close()
		<-stopped
	}, nil
}
