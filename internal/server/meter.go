package server

import (
	"context"

	"github.com/roostvm/roost/internal/config"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/meter"
)

// openMeter comes before the machines, whose adoption goes on from its readings.
// It needs no closing, only a Flush after theirs.
func (n *node) openMeter(ctx context.Context, s config.Settings, machines *machine.Config) (err error) {
	n.meter, err = meter.Open(ctx, meter.Config{Store: n.store, Journal: n.journal})
	if err != nil {
		return err
	}
	n.tokens.OnOrgDeleted(n.meter.Forget)
	machines.Meter, machines.MemoryReserve = n.meter, s.Meter.MemoryReserve
	if s.Meter.MemoryReserve < 0 {
		machines.MemoryReserve = machine.AutoReserve
	}
	return nil
}
