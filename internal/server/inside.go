package server

import (
	"github.com/roostvm/roost/internal/frontend/sprites"
)

// serveInside answers the requests that machines send to their API sockets.
func serveInside(api sprites.Config) (stop func()) {
	server, stopped := sprites.NewInside(api), make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.Serve(api.Machines.Callers()) // fails only when it is closed
	}()
	return func() {
		server.Close()
		<-stopped
	}
}
