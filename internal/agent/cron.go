package agent

import (
	"slices"

	"github.com/roostvm/roost/internal/agent/cron"
	"github.com/roostvm/roost/internal/wire"
)

func (s *Server) cronPart() part {
	scheduler := cron.New(cron.Config{Root: s.config.Root, Spawn: s.sessions.Spawn, Reader: s.sessions.User})
	return part{
		handlers: map[wire.Op]handler{wire.OpCron: withArgs(func(c *call, query wire.CronQuery) error {
			return c.reply(scheduler.State(c.whileWanted(), query))
		})},
		prepared: func(p wire.Prepare, how arrival) {
			scheduler.Arrive(slices.Concat(p.Image.Env, p.Env), how != woken)
		},
		stopping: scheduler.Stop,
	}
}
