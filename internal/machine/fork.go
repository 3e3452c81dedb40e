package machine

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/roostvm/roost/internal/fault"
)

const maxCopies = 64

// ForkOptions says which copies to make.
type ForkOptions struct {
	Names []string
	// Checkpoint, if set, is copied in place of the machine as it is.
	Checkpoint string
	// DiskOnly boots the copies from the source's disk, without its processes.
	DiskOnly bool
	// FromInside says that the machine itself asks, within its allowance.
	FromInside bool
	// Maker is whose the copies are. A fork from inside keeps its source's.
	Maker Maker
	// Admit, if set, is asked about each copy, in the source's turn.
	Admit func(source Info, name string) error
	// Sandbox, if set, makes each copy a sandbox. Otherwise none is, whatever the source.
	Sandbox func(source Info, name string) *Sandbox
	// MayExpose lets sandboxes be as public as their source. All other copies are private.
	MayExpose bool
}

// Fork makes running copies of a machine as it is at one instant, all of them or
// none. The source stays in the state that it was in. Each copy gets clones of the
// writable volumes, and shares the others.
func (mg *Manager) Fork(ctx context.Context, ref Ref, opts ForkOptions) ([]Info, error) {
	if len(opts.Names) == 0 || len(opts.Names) > maxCopies {
		return nil, fault.New(fault.Invalid, "a fork takes 1 to %d names for its copies, not %d", maxCopies, len(opts.Names))
	}
	for i, name := range opts.Names {
		if err := checkName(name); err != nil {
			return nil, err
		}
		if slices.Contains(opts.Names[:i], name) {
			return nil, fault.New(fault.Invalid, "the name %q is given twice; each copy needs its own", name)
		}
	}
	var copies []Info
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) (err error) {
		for _, name := range opts.Names {
			if opts.Admit != nil {
				err = cmp.Or(err, opts.Admit(m.info(), name))
			}
		}
		if err != nil {
			return err
		}
		model, fill, err := m.forkPlan(ctx, opts)
		if err != nil {
			return err
		}
		if opts.Sandbox != nil {
			fill = m.asSandboxes(opts.Sandbox, fill)
		}
		if opts.Sandbox == nil || !opts.MayExpose {
			model.URLAuth = URLPrivate // nobody has chosen to show the copies
		}
		if !opts.FromInside {
			model.Family = ""
			opts.Maker.applyTo(&model)
		}
		copies, err = mg.bear(ctx, model, opts.Names, fill)
		return err
	})
	return copies, err
}

func (m *machine) copyInto(ctx context.Context, born []*machine, withMemory bool) error {
	defer m.touch()
	if withMemory {
		release, err := m.mg.claimSpace(ctx, "fork", lowSpace, m.run.memoryInUse())
		if err != nil {
			return err
		}
		defer release()
	}
	volumes := m.volumesToFork()
	defer func() { m.tidy(volumes.remove()) }()
	if withMemory && m.state().live() && len(volumes.list) == 0 {
		// The save takes one processor, and the others are free for the first copies.
		for _, child := range born[:min(len(born), max(runtime.NumCPU()-1, 1))] {
			child.beginRun(ctx, m.memory(""))
			defer child.dropEarlyRun(ctx)
		}
	}
	c, err := volumes.capture(ctx, withMemory)
	defer m.catchUpBeside(ctx)()
	if err != nil {
		return m.suggestDiskOnly(withMemory && m.state().live(), "saved", err)
	}
	defer func() { m.tidy(c.remove(m.mg.cfg.Pool)) }()
	return m.launchCopies(ctx, born, volumes, c)
}

// catchUpBeside is catchUpAfterCapture in the background. If that fails, the machine's next
// request tries again.
func (m *machine) catchUpBeside(ctx context.Context) (wait func()) {
	var catching sync.WaitGroup
	catching.Go(func() {
		if err := m.catchUpAfterCapture(ctx); err != nil {
			m.log.Error("cannot set the clock after a fork", "error", err)
		}
	})
	return catching.Wait
}

func (m *machine) launchCopies(ctx context.Context, born []*machine, volumes *forkedVolumes, c capture) error {
	var copies errgroup.Group
	copies.SetLimit(2 * runtime.NumCPU())
	for _, child := range born {
		copies.Go(func() error {
			if err := volumes.giveTo(ctx, child); err != nil {
				return err
			}
			return child.launchCopy(ctx, c)
		})
	}
	err := copies.Wait()
	return m.suggestDiskOnly(c.memory.snapshot != "" && errors.Is(err, errGuest), "loaded into a copy", err)
}

func (m *machine) suggestDiskOnly(memoryFailed bool, step string, err error) error {
	if !memoryFailed || fault.KindOf(err) != fault.Internal {
		return err
	}
	m.log.Error("cannot fork", "error", err)
	return fault.New(fault.Conflict, "the memory of %q could not be %s, so no copy was made; the server's log has the cause, "+
		"and --disk-only copies its files without its processes%s", m.ref.Name, step, m.diskOnlyInSDK())
}
