package agent

import (
	"github.com/roostvm/roost/internal/agent/account"
	"github.com/roostvm/roost/internal/agent/interpreter"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) interpreterPart() part {
	in := interpreter.New(interpreter.Config{
		Root: s.config.Root, Commands: s.sessions, Lookup: account.NewDatabase(s.config.Root+"/etc", "").Lookup,
	})
	return part{
		handlers: map[wire.Op]handler{
			wire.OpContexts: func(c *call, _ wire.Request) error {
				c.watchForHangUp()
				contexts, err := in.List()
				for i := 0; i < len(contexts) && err == nil; i++ {
					err = c.queueJSON(wire.KindItem, contexts[i])
				}
				return c.end(err)
			},
			wire.OpCreateContext: withArgs(func(c *call, want wire.Context) error {
				return c.reply(in.Create(c.whileWanted(), want))
			}),
			wire.OpRestartContext: withArgs(func(c *call, id string) error { return c.done(in.Restart(c.whileWanted(), id)) }),
			wire.OpDeleteContext:  withArgs(func(c *call, id string) error { return c.done(in.Delete(id)) }),
			wire.OpWarmKernel:     func(c *call, _ wire.Request) error { return c.done(in.Warm(c.whileWanted())) },
			wire.OpExecute: withArgs(func(c *call, cell wire.Execute) error {
				return c.end(in.Execute(c.whileWanted(), cell, cellSink{c}))
			}),
		},
		prepared: func(p wire.Prepare, how arrival) { in.Arrive(p.Confinement, how != woken) },
		stopping: in.Stop,
	}
}

type cellSink struct{ call *call }

func (s cellSink) Queue(m wire.Message) error { return s.call.queue(m) }
func (s cellSink) Flush() error               { return s.call.flush() }
