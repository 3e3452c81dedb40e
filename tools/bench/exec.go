package main

import (
	"errors"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

func (b *benchmark) exec() ([]row, error) {
	p, podmanErr := b.withContainer()
	m, err := b.lab.New(b.ctx, 0)
	if err := errors.Join(err, podmanErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(), m.ExecTrial(b.ctx), bench.Only(func() error { return p.do("exec", container, "true") }))
	if err != nil {
		return nil, err
	}
	return []row{compare("`true` in a running machine", r[0].Took, "`podman exec`", r[1].Took, 0.06)}, nil
}

func (b *benchmark) resume() ([]row, error) {
	p, podmanErr := b.withContainer()
	m, err := b.lab.New(b.ctx, 0)
	vm, vmErr := b.labOf(client.MachineOptions{Isolation: client.VM}).New(b.ctx, 0)
	if err := errors.Join(err, vmErr, podmanErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(), m.ResumeTrial(b.ctx), vm.ResumeTrial(b.ctx), func(c *bench.Clock) error {
		return errors.Join(p.do("pause", container), c.Time(func() error { return p.do("unpause", container) }))
	})
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Resume from paused, the resume alone", r[0].Took, "`podman unpause`", r[2].Took, 0.02),
		compare("`vm` resume from paused, the resume alone", r[1].Took, "`podman unpause`", r[2].Took, 0.02),
	}, nil
}
