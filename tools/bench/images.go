package main

import (
	"errors"
	"fmt"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/image"
)

// dev compares a new machine on the dev image with one on base.
func (b *bench) dev() ([]row, error) {
	const targetMiB = 20
	var most int64
	from := func(name string) trial {
		return func(timed func(func() error) error) error {
			var m *client.Machine
			err := timed(func() (err error) {
				if m, err = b.newMachine("new", client.MachineOptions{Image: name}); err != nil {
					return err
				}
				return b.answer(m)
			})
			if err == nil && name == image.Dev {
				var bytes int64
				bytes, err = b.diskOf(m)
				most = max(most, bytes)
			}
			return errors.Join(err, b.destroyAll())
		}
	}
	times, err := interleave(b.runs, from(image.Dev), from(image.Base))
	if err != nil {
		return nil, err
	}
	mib := float64(most) / (1 << 20)
	return []row{
		compare("Create from `dev`, to the first command's output", times[0], "from `base`", times[1], 1.2),
		{measure: "Disk of a new machine from `dev`, at most", roost: fmt.Sprintf("%.1f MiB", mib), target: fmt.Sprintf("%d MiB", targetMiB), met: mib < targetMiB},
	}, nil
}

// diskOf is all the space of the only machine, once it has written what it had cached.
func (b *bench) diskOf(m *client.Machine) (int64, error) {
	if _, err := m.Stop(b.ctx); err != nil {
		return 0, err
	}
	usage, err := b.server.Client.Usage(b.ctx)
	if err != nil {
		return 0, err
	}
	if len(usage.Machines) != 1 {
		return 0, fmt.Errorf("the server has %d machines", len(usage.Machines))
	}
	return usage.Machines[0].Bytes, nil
}
