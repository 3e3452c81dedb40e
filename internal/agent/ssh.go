package agent

import (
	"github.com/roostvm/roost/internal/agent/forward"
	"github.com/roostvm/roost/internal/wire"
)

// sshPart does what sshd would do in the guest. The protocol itself ends on the host.
func (s *Server) sshPart() part {
	listeners := &forward.Table{Dir: s.config.Root + forward.PrivateDir}
	return part{
		handlers: map[wire.Op]handler{
			wire.OpLogin: func(c *call, req wire.Request) error {
				return c.attached(s.sessions.Start(req.Command, req.Attach))
			},
			wire.OpDialUnix: withArgs(func(c *call, to wire.Socket) error {
				conn, err := forward.Dial(s.sessions.User(), to.Path)
				if err != nil {
					return err
				}
				return c.carry(conn, struct{}{})
			}),
			wire.OpListen: withArgs(func(c *call, at wire.Socket) error {
				listening, err := listeners.Listen(s.sessions.User(), at)
				if err != nil {
					return err
				}
				defer listeners.Close(listening.ID)
				if err := c.reply(listening, nil); err != nil {
					return err
				}
				<-c.whileWanted().Done()
				return nil
			}),
			wire.OpTake: withArgs(func(c *call, id uint64) error {
				conn, from, err := listeners.Take(id)
				if err != nil {
					return err
				}
				return c.carry(conn, from)
			}),
			wire.OpUnlisten: withArgs(func(c *call, id uint64) error {
				listeners.Close(id)
				return c.done(nil)
			}),
		},
		prepared: func(_ wire.Prepare, how arrival) {
			// Their calls end with the source's link, but perhaps not before a user is let in.
			if how == copied {
				listeners.RefuseAll()
			}
		},
	}
}

// carry answers the call, and joins it to a connection until both have ended.
func (c *call) carry(conn wire.Duplex, result any) error {
	defer conn.Close()
	if err := c.reply(result, nil); err != nil {
		return err
	}
	wire.Splice(wire.NewPipe(c.conn), conn)
	return nil
}
