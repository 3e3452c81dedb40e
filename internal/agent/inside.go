package agent

import (
	"log"

	"github.com/roostvm/roost/internal/agent/apisock"
	"github.com/roostvm/roost/internal/wire"
)

// insidePart must come before any part that starts programs, which may use the
// socket at once.
func (s *Server) insidePart() part {
	socket := apisock.New(s.link.Linked, apisock.DefaultPatience)
	return part{
		handlers: map[wire.Op]handler{
			wire.OpAccept: func(c *call, _ wire.Request) error {
				c.relayCaller(socket)
				return nil
			},
		},
		prepared: func(_ wire.Prepare, how arrival) {
			if how == copied {
				socket.NoteCopy()
			}
			if how == booted {
				if err := socket.Listen(s.config.Root + apisock.Path); err != nil {
					log.Printf("listen on the API socket: %v", err)
				}
			}
		},
	}
}

// relayCaller gives the call to the socket's next client, unless it ends first.
func (c *call) relayCaller(socket *apisock.Socket) {
	// A call outlasts a host that has died, so only its word shows that one is there.
	var lost error
	heard := make(chan struct{})
	go func() {
		defer close(heard)
		_, lost = c.messages.Next()
	}()
	offer := func(caller wire.Caller) (wire.Duplex, error) {
		if err := c.reply(caller, nil); err != nil {
			return nil, err
		}
		<-heard
		return wire.NewPipe(c.conn), lost
	}
	for offered := false; !offered; {
		select {
		case client := <-socket.Waiting():
			offered = client.Relay(offer)
		case <-heard:
			return
		}
	}
}
