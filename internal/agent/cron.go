package agent

import (
	"github.com/roostvm/roost/internal/agent/cron"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) cronPart() part {
	scheduler := cron.New(cron.Config{Root: s.config.Root, Spawn: s.sessions.Spawn, Reader: s.config.User})
	return part{
		handlers: map[wire.Op]handler{wire.OpCron: withArgs(func(c *call, query wire.CronQuery) error {
			return c.reply(scheduler.State(c.whileWanted(), query))
		})},
		prepared: func(p wire.Prepare, how arrival) {
			scheduler.Arrive(p.Env, how != woken)
		},
		stopping: scheduler.Stop,
	}
}
