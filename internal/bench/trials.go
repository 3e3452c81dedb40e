package bench

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/client"
)

// AtOnce calls f that many times side by side, waits for all, and returns the first failure.
func AtOnce(count int, f func(i int) error) error {
	var all errgroup.Group
	for i := range count {
		all.Go(func() error { return f(i) })
	}
	return all.Wait()
}

func destroy(ctx context.Context, machines []*Machine) error {
	return AtOnce(len(machines), func(i int) error { return machines[i].Destroy(ctx) })
}

// CreateTrial creates that many machines at once, until the last has answered.
func (l *Lab) CreateTrial(ctx context.Context, count int) Trial {
	return func(c *Clock) error {
		machines := make([]*Machine, count)
		err := c.Time(func() error {
			return AtOnce(count, func(i int) (err error) {
				machines[i], err = l.New(ctx, 0)
				return err
			})
		})
		if err != nil {
			return err
		}
		for _, m := range machines {
			c.note(m.birth)
		}
		return destroy(ctx, machines)
	}
}

// ExecTrial runs "true".
func (m *Machine) ExecTrial(ctx context.Context) Trial {
	return Only(func() error { return m.Command(ctx, "true").Run() })
}

// ResumeTrial times the resume from paused, with no command.
func (m *Machine) ResumeTrial(ctx context.Context) Trial {
	return func(c *Clock) error {
		if _, err := m.Pause(ctx); err != nil {
			return err
		}
		return c.Time(func() error {
			_, err := m.Wake(ctx)
			return err
		})
	}
}

// WakeTrial sends a command to the hibernated machine.
func (m *Machine) WakeTrial(ctx context.Context) Trial { return m.answerAfter(ctx, m.Hibernate) }

// BootTrial sends a command to the stopped machine, which must be an idle one.
func (m *Machine) BootTrial(ctx context.Context) Trial { return m.answerAfter(ctx, m.Stop) }

func (m *Machine) answerAfter(ctx context.Context, move func(context.Context) (client.MachineInfo, error)) Trial {
	return func(c *Clock) error {
		if _, err := move(ctx); err != nil {
			return err
		}
		return c.TimeAndRead(func() error { return m.Answer(ctx) }, func() error { return m.readMemory(ctx) })
	}
}

// ForkTrial forks into that many copies, until the last has answered.
func (m *Machine) ForkTrial(ctx context.Context, count int) Trial {
	return func(c *Clock) error {
		var copies []*Machine
		err := c.TimeAndRead(func() error {
			made, timing, err := m.Copies(ctx, count)
			if err != nil {
				return err
			}
			copies = made
			c.note(timing)
			return AtOnce(count, func(i int) error { return copies[i].Answer(ctx) })
		}, func() error {
			return AtOnce(count, func(i int) error { return copies[i].readMemory(ctx) })
		})
		return errors.Join(err, destroy(ctx, copies))
	}
}

// ReforkTrials must take turns. The first forks a new machine with that many MiB in use, and
// the second forks it again.
func (l *Lab) ReforkTrials(ctx context.Context, mebibytes int) []Trial {
	var m *Machine
	return []Trial{
		func(c *Clock) (err error) {
			if m, err = l.New(ctx, mebibytes); err != nil {
				return err
			}
			return m.ForkTrial(ctx, 1)(c)
		},
		func(c *Clock) error { return errors.Join(m.ForkTrial(ctx, 1)(c), m.Destroy(ctx)) },
	}
}

// WriteOneMiB is a change for CheckpointTrial.
const WriteOneMiB = "head -c 1M /dev/urandom >change"

// CheckpointTrial makes a checkpoint, after a script unless that is empty.
func (m *Machine) CheckpointTrial(ctx context.Context, change string) Trial {
	return func(c *Clock) error {
		if change != "" {
			if err := m.Script(ctx, change); err != nil {
				return err
			}
		}
		return c.Time(func() error {
			_, err := m.CreateCheckpoint(ctx, client.CheckpointOptions{})
			return err
		})
	}
}

// RestoreTrial rewinds the machine to how it was at the first run, until it has answered.
func (m *Machine) RestoreTrial(ctx context.Context) Trial {
	var saved client.Checkpoint
	return func(c *Clock) (err error) {
		if saved.ID == "" {
			if saved, err = m.CreateCheckpoint(ctx, client.CheckpointOptions{}); err != nil {
				return err
			}
		}
		return c.Time(func() error {
			if _, err := m.Restore(ctx, saved.ID); err != nil {
				return err
			}
			return m.Answer(ctx)
		})
	}
}
