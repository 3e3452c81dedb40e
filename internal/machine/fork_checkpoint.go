package machine

import (
	"context"

	"github.com/roostvm/roost/internal/store"
)

// forkPlan returns the record that a fork's copies are modelled on, and what gives
// them their disks and runtimes.
func (m *machine) forkPlan(ctx context.Context, opts ForkOptions) (store.Machine, func(context.Context, []*machine) error, error) {
	model, volumes := m.row, parseAttachments(m.row.Volumes)
	if opts.Checkpoint == "" {
		model.ForkPoint, model.ForkBranch, model.ForkCheckpoint = model.Head, model.Branch, ""
		n := m.needsOfCapture(!opts.DiskOnly)
		n.volumes = volumes
		return model, func(ctx context.Context, born []*machine) error { return m.copyInto(ctx, born, !opts.DiskOnly) }, m.need(ctx, n)
	}
	target, err := m.findCheckpoint(ctx, opts.Checkpoint)
	if err != nil {
		return model, nil, err
	}
	model = m.mg.rewound(model, target) // for the size that a restore would have
	model.ForkPoint, model.ForkBranch, model.ForkCheckpoint = target.ID, 0, target.ID
	c := captureOf(target)
	if opts.DiskOnly {
		c.memory = memory{}
	}
	err = m.need(ctx, needs{disk: len(volumes.writable()) > 0, files: c.files(), volumes: volumes})
	return model, func(ctx context.Context, born []*machine) error { return m.copyCheckpointInto(ctx, born, c) }, err
}

// copyCheckpointInto leaves the machine alone, unless it has volumes to write to. No
// checkpoint holds those, so they are cloned as they are now.
func (m *machine) copyCheckpointInto(ctx context.Context, born []*machine, c capture) error {
	volumes := m.volumesToFork()
	defer func() { m.tidy(volumes.remove()) }()
	if len(volumes.list.writable()) > 0 {
		present, err := volumes.capture(ctx, false)
		defer m.catchUpBeside(ctx)()
		if err != nil {
			return err
		}
		m.tidy(present.remove(m.mg.cfg.Pool))
	}
	return m.launchCopies(ctx, born, volumes, c)
}
