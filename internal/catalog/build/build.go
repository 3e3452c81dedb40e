// Package build carries out a plan in machines. Nothing of it runs on the host.
package build

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/roostvm/roost/internal/catalog/plan"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/tartree/subtree"
	"github.com/roostvm/roost/internal/wire"
)

// Build is one run of a plan.
type Build struct {
	Machines *machine.Manager
	Org      string
	Options  machine.BuilderOptions
	Plan     plan.Plan
	Context  *Context
	// MaxBytes bounds what one step copies.
	MaxBytes int64
	// Progress gets a line for each step, and what its command prints.
	Progress io.Writer
	// MemoryOption is how the user gives a build more memory, if not with --memory.
	MemoryOption string

	builders     map[*plan.Stage]*machine.Builder
	begun, total int
}

// Run carries out the plan, and calls keep with an untrusted tar archive of the last
// stage's root. No machine outlasts it.
func (b *Build) Run(ctx context.Context, keep func(root io.Reader) error) error {
	if err := b.checkSources(); err != nil {
		return err
	}
	b.builders = map[*plan.Stage]*machine.Builder{}
	defer b.closeUnneeded(nil)
	for _, stage := range b.Plan {
		b.total += 1 + len(stage.Steps)
	}
	for i, stage := range b.Plan {
		b.announce(stage.Origin)
		if err := b.start(ctx, stage); err != nil {
			return b.blame(stage.Origin, err)
		}
		for _, step := range stage.Steps {
			b.announce(step.Origin)
			if err := b.step(ctx, b.builders[stage].Guest(), step); err != nil {
				return b.blame(step.Origin, err)
			}
		}
		b.closeUnneeded(b.Plan[min(i+1, len(b.Plan)-1):])
	}
	fmt.Fprintln(b.Progress, "Packing the image")
	return b.export(ctx, keep)
}

// Step carries out one step in a machine of the caller's, without the plan.
func (b *Build) Step(ctx context.Context, builder *machine.Builder, step plan.Step) error {
	b.begun++
	return b.step(ctx, builder.Guest(), step)
}

// checkSources finds a file that the context lacks before any step has run.
func (b *Build) checkSources() error {
	for _, stage := range b.Plan {
		for _, step := range stage.Steps {
			for _, files := range step.Reads() {
				if files.Stage != nil {
					continue
				}
				if _, err := subtree.Match(b.Context, files.Sources); errors.Is(err, fs.ErrNotExist) {
					return b.blame(step.Origin, fault.New(fault.Invalid, "%.300v in the context; check the path, and that .dockerignore leaves it in", err))
				} else if err != nil {
					return b.blame(step.Origin, fault.New(fault.Invalid, "%.300v", err))
				}
			}
		}
	}
	return nil
}

func (b *Build) announce(o plan.Origin) {
	b.begun++
	fmt.Fprintf(b.Progress, "[%d/%d] %s\n", b.begun, b.total, o.Text)
}

func (b *Build) start(ctx context.Context, stage *plan.Stage) (err error) {
	var builder *machine.Builder
	if stage.Parent != nil {
		builder, err = b.builders[stage.Parent].Copy(ctx)
	} else {
		builder, err = b.Machines.StartBuilder(ctx, machine.Ref{Org: b.Org, Name: stage.Image}, b.Options)
	}
	if err != nil {
		return err
	}
	b.builders[stage] = builder
	// This stops the image's services and cron jobs for good. The agent goes on.
	return builder.Guest().Shutdown(ctx)
}

// closeUnneeded destroys the machines that the rest of the plan can do without.
func (b *Build) closeUnneeded(rest plan.Plan) {
	needed := map[*plan.Stage]bool{}
	for _, stage := range rest {
		needed[stage] = true
		if b.builders[stage] != nil {
			continue // it has run
		}
		needed[stage.Parent] = true
		for _, step := range stage.Steps {
			for _, files := range step.Reads() {
				needed[files.Stage] = true
			}
		}
	}
	for stage, builder := range b.builders {
		if !needed[stage] {
			builder.Close()
			delete(b.builders, stage)
		}
	}
}

func (b *Build) step(ctx context.Context, g *guest.Client, step plan.Step) error {
	switch {
	case step.Run != nil:
		return b.run(ctx, g, step.Run)
	case step.Copy != nil:
		return b.copy(ctx, g, step.Copy)
	case step.MakeDir != nil:
		return makeDir(ctx, g, wire.WriteTree{Dest: step.MakeDir.Path, Owner: step.MakeDir.Owner})
	}
	return nil
}

func (b *Build) export(ctx context.Context, keep func(io.Reader) error) error {
	origin := plan.Origin{Place: "after the last step", Text: "reading the files"}
	root, err := b.builders[b.Plan[len(b.Plan)-1]].Guest().ReadTree(ctx, wire.ReadTree{Sources: []string{"/"}})
	if err != nil {
		return b.blame(origin, err)
	}
	defer root.Close()
	watched := &watchedReader{Reader: root, progress: b.Progress}
	if err = keep(watched); err != nil && watched.err != nil {
		return b.blame(origin, watched.err) // keep saw only an archive that was cut short
	}
	return err
}

// progressStep is how much is packed between two lines of progress.
const progressStep = 128 << 20

// watchedReader reports how far it has come, and remembers a failure.
type watchedReader struct {
	io.Reader
	progress io.Writer
	read     int64
	err      error
}

func (w *watchedReader) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	steps := w.read / progressStep
	if w.read += int64(n); w.read/progressStep > steps {
		fmt.Fprintf(w.progress, "  %d MiB\n", w.read>>20)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		w.err = err
	}
	return n, err
}

// blame names the step in an error that the user may see.
func (b *Build) blame(o plan.Origin, err error) error {
	for _, builder := range b.builders {
		if cause := builder.Err(); cause != nil {
			err = cause
		}
	}
	return Blame(o, err)
}

// Blame makes a fault, which names the step, of what a guest has reported.
func Blame(o plan.Origin, err error) error {
	kind := fault.KindOf(err)
	if reported, ok := errors.AsType[*wire.Error](err); ok {
		if kind = fault.Invalid; reported.Code == "ENOSPC" {
			kind = fault.NoSpace
		}
	} else if errors.Is(err, guest.ErrLost) {
		kind, err = fault.Gone, errors.New("the build's machine crashed or was shut down")
	} else if kind == fault.Internal {
		return fmt.Errorf("%s: %w", o.Place, err)
	}
	return &fault.Error{Kind: kind, Message: fmt.Sprintf("%s: %s: %v", o.Place, o.Text, err), Count: fault.CountOf(err)}
}
