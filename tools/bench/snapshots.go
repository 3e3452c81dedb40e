package main

import (
	"errors"

	"github.com/roostvm/roost/client"
	"github.com/roostvm/roost/internal/bench"
)

func (b *benchmark) wakeIdle() ([]row, error) {
	return b.wake("Wake from hibernated, idle", 0, b.runs.Quick())
}

func (b *benchmark) wakeInUse() ([]row, error) {
	return b.wake("Wake from hibernated, with 1 GiB in use", 1024, b.runs.Long())
}

func (b *benchmark) wake(label string, mebibytes, runs int) ([]row, error) {
	m, err := b.lab.New(b.ctx, mebibytes)
	bare, bareErr := b.bareSandbox(mebibytes)
	if err := errors.Join(err, bareErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(runs, m.WakeTrial(b.ctx), bare.wakeTrial)
	if err != nil {
		return nil, err
	}
	return compareLoads(label, r[0], "`runsc restore`", r[1], 0.8), nil
}

func (b *benchmark) forkIdle() ([]row, error) { return b.fork("Fork, idle", 0, b.runs.Quick()) }

func (b *benchmark) forkInUse() ([]row, error) {
	return b.fork("Fork, with 200 MiB in use", 200, b.runs.Long())
}

func (b *benchmark) fork(label string, mebibytes, runs int) ([]row, error) {
	m, err := b.lab.New(b.ctx, mebibytes)
	bare, bareErr := b.bareSandbox(mebibytes)
	if err := errors.Join(err, bareErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(runs, m.ForkTrial(b.ctx, 1), bare.forkTrial)
	if err != nil {
		return nil, err
	}
	return compareLoads(label, r[0], "`runsc checkpoint` + `restore`", r[1], 0.8), nil
}

func (b *benchmark) forkIntoTen() ([]row, error) {
	m, err := b.lab.New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Long(), m.ForkTrial(b.ctx, 10), m.ForkTrial(b.ctx, 1))
	if err != nil {
		return nil, err
	}
	return compareLoads("Fork into ten, until the last answers", r[0], "into one", r[1], 4), nil
}

func (b *benchmark) vm() ([]row, error) {
	m, err := b.labOf(client.MachineOptions{Isolation: client.VM}).New(b.ctx, 0)
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Long(), m.BootTrial(b.ctx), m.ForkTrial(b.ctx, 1), m.WakeTrial(b.ctx))
	if err != nil {
		return nil, err
	}
	return append(
		compareLoads("`vm` fork", r[1], "its cold boot", r[0], 0.08),
		compareLoads("`vm` wake from hibernated", r[2], "its cold boot", r[0], 0.08)...), nil
}

func (b *benchmark) vmPause() ([]row, error) {
	r, err := b.interleave(b.runs.Heavy(), b.labOf(client.MachineOptions{Isolation: client.VM}).ReforkTrials(b.ctx, 500)...)
	if err != nil {
		return nil, err
	}
	first, second := r[0], r[1]
	if len(first.Pause()) != len(first.Took) || len(second.Pause()) != len(second.Took) {
		return nil, errors.New(`a fork's timing must have one step "pause"`)
	}
	return append(
		[]row{compare("`vm` source's pause in a second fork, 500 MiB unchanged", second.Pause(), "in the first", first.Pause(), 0.1)},
		compareLoads("↳ that whole fork", second, "the first", first, noTarget)...), nil
}

func (b *benchmark) checkpoint() ([]row, error) {
	m, err := b.astroMachine(1)
	if err != nil {
		return nil, err
	}
	p, podmanErr := b.withContainer()
	image, err := b.astroChroot()
	if err := errors.Join(err, podmanErr); err != nil {
		return nil, err
	}
	if err := p.do("cp", image.root+siteDir, container+":"+siteDir); err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Long(), m.CheckpointTrial(b.ctx, buildSite), func(c *bench.Clock) error {
		return errors.Join(run("sync"), c.Time(func() error { return p.do("commit", "--quiet", container, "saved") }), p.do("rmi", "saved"), run("sync"))
	})
	if err != nil {
		return nil, err
	}
	return []row{compare("Checkpoint with the Astro tree", r[0].Took, "`podman commit`", r[1].Took, 0.015)}, nil
}

func (b *benchmark) restore() ([]row, error) {
	m, err := b.astroMachine(1)
	p, podmanErr := b.podman()
	if err := errors.Join(err, podmanErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(), m.RestoreTrial(b.ctx), p.runTrial(1))
	if err != nil {
		return nil, err
	}
	return []row{compare("Restore", r[0].Took, "`podman run`", r[1].Took, 1)}, nil
}

func (b *benchmark) moreData() ([]row, error) {
	one, oneErr := b.astroMachine(1)
	ten, tenErr := b.astroMachine(10)
	if err := errors.Join(oneErr, tenErr); err != nil {
		return nil, err
	}
	saves, err := b.interleave(b.runs.Quick(), ten.CheckpointTrial(b.ctx, bench.WriteOneMiB), one.CheckpointTrial(b.ctx, bench.WriteOneMiB))
	if err != nil {
		return nil, err
	}
	loads, err := b.interleave(b.runs.Quick(), ten.RestoreTrial(b.ctx), one.RestoreTrial(b.ctx))
	if err != nil {
		return nil, err
	}
	return []row{
		compare("Checkpoint with ten Astro trees", saves[0].Took, "with one", saves[1].Took, 1.3),
		compare("Restore with ten Astro trees", loads[0].Took, "with one", loads[1].Took, 1.3),
	}, nil
}
