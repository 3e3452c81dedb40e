package main

import (
	"errors"
	"fmt"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
	"github.com/roostvm/roost/internal/devserver"
	"github.com/roostvm/roost/internal/image"
)

// dev compares a new machine on the dev image with one on base. The server keeps nothing ready or spare.
func (b *benchmark) dev() ([]row, error) {
	server, base, err := b.ownServer(devserver.Options{Isolation: "gvisor", Dev: devserver.DevBuilt})
	if err != nil {
		return nil, err
	}
	dev := bench.NewLab(server.Client, client.MachineOptions{Image: image.Dev})
	var most int64
	r, err := b.interleave(b.runs.Quick(), func(c *bench.Clock) error {
		var m *bench.Machine
		err := c.Time(func() (err error) {
			m, err = dev.New(b.ctx, 0)
			return err
		})
		if err != nil {
			return err
		}
		bytes, err := b.diskOf(server, m)
		most = max(most, bytes)
		return errors.Join(err, m.Destroy(b.ctx))
	}, base.CreateTrial(b.ctx, 1))
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Create from `dev`, with nothing ready or spare", r[0].Took, "from `base`", r[1].Took, 1.2),
		sizeRow("Disk of a new machine from `dev`, at most", len(r[0].Took), float64(most)/(1<<20), 20),
	}, nil
}

// diskOf is all the space of the only machine, once it has written what it had cached.
func (b *benchmark) diskOf(server *devserver.Server, m *bench.Machine) (int64, error) {
	if _, err := m.Stop(b.ctx); err != nil {
		return 0, err
	}
	usage, err := server.Client.Usage(b.ctx)
	if err != nil {
		return 0, err
	}
	if len(usage.Machines) != 1 {
		return 0, fmt.Errorf("the server has %d machines", len(usage.Machines))
	}
	return usage.Machines[0].Bytes, nil
}
