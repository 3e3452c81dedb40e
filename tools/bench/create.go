package main

import (
	"errors"
	"fmt"

	"github.com/roostvm/roost/internal/devserver"
)

func (b *benchmark) create() ([]row, error) {
	p, err := b.podman()
	_, unready, unreadyErr := b.ownServer(stocked("gvisor", "0"))
	_, bare, bareErr := b.ownServer(devserver.Options{Isolation: "gvisor", Args: []string{"--ready", "0", "--spare", "0"}})
	if err := errors.Join(err, unreadyErr, bareErr); err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Quick(), p.runTrial(1), b.lab.CreateTrial(b.ctx, 1), unready.CreateTrial(b.ctx, 1), bare.CreateTrial(b.ctx, 1))
	if err != nil {
		return nil, err
	}
	if took := len(r[1].Step("take a ready machine")); took != len(r[1].Took) {
		return nil, fmt.Errorf("only %d of %d creates took a ready machine", took, len(r[1].Took))
	}
	return []row{
		compare("Create, with a machine kept ready", r[1].Took, "`podman run`", r[0].Took, 0.15),
		compare("Create, with none ready", r[2].Took, "`podman run`", r[0].Took, 0.8),
		compare("↳ and no spare runtime either", r[3].Took, "`podman run`", r[0].Took, noTarget),
	}, nil
}

func (b *benchmark) burst() ([]row, error) {
	const count = 50
	p, err := b.podman()
	if err != nil {
		return nil, err
	}
	r, err := b.interleave(b.runs.Heavy(), b.lab.CreateTrial(b.ctx, count), p.runTrial(count))
	if err != nil {
		return nil, err
	}
	return []row{compare("50 creates at once, until the last answers", r[0].Took, "50 `podman run`", r[1].Took, 0.6)}, nil
}
