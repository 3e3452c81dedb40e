package agent

import (
	"github.com/roostvm/roost/internal/agent/volumes"
	"github.com/roostvm/roost/internal/wire"
)

func volumesPart() part {
	return part{handlers: map[wire.Op]handler{
		wire.OpReplayVolume: func(c *call, _ wire.Request) error { return c.done(volumes.Replay()) },
	}}
}
