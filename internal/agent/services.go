package agent

import (
	"errors"
	"io"

	"github.com/roostvm/roost/internal/agent/service"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) servicesPart() part {
	services := service.New(service.Config{Root: s.config.Root, User: s.sessions.User, Spawn: s.sessions.Spawn})
	return part{
		handlers: serviceHandlers(services),
		prepared: func(_ wire.Prepare, how arrival) {
			if how == booted {
				go services.Boot()
			} else {
				services.Woke()
			}
		},
		stopping: services.Shutdown,
	}
}

func serviceHandlers(services *service.Supervisor) map[wire.Op]handler {
	return map[wire.Op]handler{
		wire.OpServices:    func(c *call, _ wire.Request) error { return c.listServices(services.List()) },
		wire.OpHTTPService: func(c *call, _ wire.Request) error { return c.reply(services.HTTP()) },
		wire.OpService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.reply(services.Get(args.Name))
		}),
		wire.OpDeleteService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.done(services.Delete(args.Name))
		}),
		wire.OpSignalService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.done(services.Signal(args.Name, args.Signal))
		}),
		wire.OpPutService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.relayFeed(services.Put(args.Name, args.Definition, args.Follow))
		}),
		wire.OpStartService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.relayFeed(services.Start(args.Name, args.Follow))
		}),
		wire.OpRestartService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.relayFeed(services.Restart(args.Name, args.Follow))
		}),
		wire.OpStopService: withArgs(func(c *call, args wire.ServiceCall) error {
			return c.relayFeed(services.Stop(args.Name, args.Grace))
		}),
		wire.OpServiceLogs: withArgs(func(c *call, args wire.ServiceCall) error {
			lines := -1
			if args.Lines != nil {
				lines = *args.Lines
			}
			return c.relayFeed(services.Logs(args.Name, lines, args.Follow))
		}),
	}
}

func (c *call) listServices(services []wire.Service) error {
	c.watchForHangUp()
	for _, s := range services {
		if err := c.queueJSON(wire.KindItem, s); err != nil {
			return err
		}
	}
	return c.end(nil)
}

// relayFeed sends a feed until it ends or the host hangs up.
func (c *call) relayFeed(feed *service.Feed, err error) error {
	if err != nil {
		return err
	}
	defer feed.Close()
	ctx := c.whileWanted()
	for err = c.done(nil); err == nil; {
		var events []wire.ServiceEvent
		if events, err = feed.Next(ctx); errors.Is(err, io.EOF) {
			return c.end(nil)
		} else if err == nil {
			err = c.sendJSON(wire.KindItem, events)
		}
	}
	return err
}
