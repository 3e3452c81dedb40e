package machine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/store"
)

// stepPrefix starts the names of cached steps' disks.
const stepPrefix = "step-"

// Draft is a template in the making: an image, and the steps that have been taken
// from it, each in a Builder or out of the cache. It is for one goroutine.
type Draft struct {
	mg    *Manager
	owner string
	// from is the image, and model the machine that a builder is.
	from    store.Image
	model   store.Machine
	release func()
	// last is what the next step follows, as a cached step's parent.
	last string
	// disk, if set, is the draft's own, and has the steps so far. While there is a
	// builder, that is ahead.
	disk    string
	builder *Builder
	// finished says that the steps are over.
	finished bool
}

// DraftOptions describe a template. A zero size is the image's, or the default.
type DraftOptions struct {
	// Owner says whose the cached steps are, for DropSteps.
	Owner string
	Size
}

// CheckSize refuses a size that no machine of this host can have. Zero is the default.
func CheckSize(s Size) error { return s.or(Size{1, minMemory, minDisk}).check() }

// NewDraft begins a template, and boots nothing. The draft must be closed.
func (mg *Manager) NewDraft(ctx context.Context, img Ref, o DraftOptions) (*Draft, error) {
	from, release, err := mg.useImage(ctx, img)
	if err != nil {
		return nil, err
	}
	if isTemplate(from) {
		from = filesOf(from)
	}
	if o.DiskBytes < from.DiskBytes {
		o.DiskBytes = 0
	}
	model, err := mg.describe(Options{CPUs: o.CPUs, MemoryBytes: o.MemoryBytes, DiskBytes: o.DiskBytes}, from)
	if err != nil {
		release()
		return nil, err
	}
	model.Org, model.Image = img.Org, ""
	origin := hashOf(fmt.Sprint([]any{from.Digest, from.Disk, from.Config, model.Isolation, model.DiskBytes}))
	return &Draft{mg: mg, owner: o.Owner, from: from, model: model, release: release, last: origin}, nil
}

func hashOf(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

// Base names the image that is under all of the draft's templates.
func (d *Draft) Base() string { return cmp.Or(d.from.Base, d.from.Name) }

// Config is that of the image that the draft began with.
func (d *Draft) Config() image.Config { return decode[image.Config](d.from.Config) }

func (d *Draft) next(step string) store.CachedStep {
	return store.CachedStep{
		Org: d.model.Org, Node: d.mg.node(), Digest: d.from.Digest, Parent: d.last, Step: hashOf(step),
		Owner: d.owner, UsedAt: time.Now().UnixMilli(),
	}
}

// Skip takes a step from the cache, if an earlier draft has kept it after the same
// steps, and returns its note. Once a builder has run, nothing is skipped.
func (d *Draft) Skip(ctx context.Context, step string) (note string, skipped bool, _ error) {
	steps, pool, want := &d.mg.steps, d.mg.cfg.Pool, d.next(step)
	steps.mu.Lock()
	defer steps.mu.Unlock()
	found, ok := steps.findLocked(want)
	if !ok || d.builder != nil {
		return "", false, nil
	}
	clone := stepPrefix + newID()
	if err := pool.CloneDisk(found.Disk, clone); err != nil {
		d.mg.cfg.Log.Warn("cannot use a cached step", "error", err) // running the step replaces it
		return "", false, pool.Remove(disk.Disks, clone)
	}
	found.Owner, found.UsedAt = want.Owner, want.UsedAt
	steps.byDisk[found.Disk], d.last = found, found.Disk
	return found.Note, true, errors.Join(d.takeDisk(clone), d.mg.cfg.Store.WriteQuickly(ctx, func(q *store.Queries) error {
		return q.TouchCachedStep(ctx, store.TouchCachedStepParams{Disk: found.Disk, Owner: found.Owner, UsedAt: found.UsedAt})
	}))
}

func (d *Draft) takeDisk(id string) error {
	old := d.disk
	d.disk = id
	return d.mg.cfg.Pool.Remove(disk.Disks, old)
}

// Builder returns the machine for the next step, and says whether it has just booted.
// It lasts no longer than ctx.
func (d *Draft) Builder(ctx context.Context) (_ *Builder, booted bool, err error) {
	if d.builder != nil {
		return d.builder, false, nil
	}
	from, boot := d.from, (*machine).firstBoot
	if d.disk != "" {
		from.Disk, from.Isolation = d.disk, d.model.Isolation
		from.CPUs, from.MemoryBytes, from.DiskBytes = d.model.CPUs, d.model.MemoryBytes, d.model.DiskBytes
	}
	if isTemplate(from) {
		boot = func(m *machine, ctx context.Context) error {
			m.savedAsIs = d.finished
			return m.launchTemplate(ctx, from)
		}
	}
	d.builder, err = d.mg.startBuilder(ctx, d.model, boot)
	return d.builder, true, err
}

// Keep caches the step that the builder has just taken, with a note, in place of an
// earlier run of it. Where space is short it keeps nothing, and that is no error.
func (d *Draft) Keep(ctx context.Context, step, note string) error {
	mg, row := d.mg, d.next(step)
	row.Disk, row.Note = stepPrefix+newID(), note
	d.last = row.Disk
	if err := mg.needSpace(ctx, "cache a step", lowSpace); err != nil || mg.cfg.Meter.Standing(row.Org).DiskFull {
		return nil
	}
	c, err := d.captureDisk(ctx, row.Disk)
	if err != nil {
		return err
	}
	if err = c.sync(mg.cfg.Pool); err == nil {
		err = mg.recordStep(ctx, row)
	}
	if err != nil {
		return errors.Join(err, c.remove(mg.cfg.Pool))
	}
	return nil
}

func (mg *Manager) recordStep(ctx context.Context, row store.CachedStep) error {
	mg.steps.mu.Lock()
	defer mg.steps.mu.Unlock()
	if old, ok := mg.steps.findLocked(row); ok {
		if err := mg.deleteStepsLocked(ctx, mg.steps.subtreeLocked(old)); err != nil {
			return err
		}
	}
	ctx = context.WithoutCancel(ctx)
	err := mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.InsertCachedStep(ctx, store.InsertCachedStepParams(row)) })
	if err == nil {
		mg.steps.byDisk[row.Disk] = row
	}
	return err
}

func (d *Draft) captureDisk(ctx context.Context, id string) (c capture, err error) {
	err = d.inBuilder(ctx, func(m *machine, ctx context.Context) (err error) {
		c, err = m.capture(ctx, id, false)
		return err
	})
	return c, err
}

func (d *Draft) inBuilder(ctx context.Context, f func(*machine, context.Context) error) error {
	m := d.builder.m
	err := m.inTurn(ctx, func(ctx context.Context) error {
		if m.run == nil {
			return fault.New(fault.Gone, "the build's machine crashed or was shut down")
		}
		return f(m, ctx)
	})
	if err != nil {
		return cmp.Or(d.builder.Err(), err)
	}
	return nil
}

// Finish ends the steps, and boots the machine that is to be saved, with the
// template's own defaults for commands.
func (d *Draft) Finish(ctx context.Context, config image.Config) (*Builder, error) {
	if d.model.ImageConfig = encode(config); len(d.model.ImageConfig) > maxConfigBytes {
		return nil, fault.New(fault.TooLarge, "the template's variables may have %s; put large values in files", showBytes(maxConfigBytes))
	}
	if d.builder != nil {
		c, err := d.captureDisk(ctx, stepPrefix+newID())
		if err != nil {
			return nil, err
		}
		d.builder.Close()
		d.builder = nil
		if err := d.takeDisk(c.disk); err != nil {
			return nil, err
		}
	}
	d.finished = true
	b, _, err := d.Builder(ctx)
	return b, err
}

// Save makes images of the machine that Finish has booted. A VM's memory is always
// kept, since it loads quicker than it boots.
func (d *Draft) Save(ctx context.Context, withMemory bool, n Naming) error {
	return d.inBuilder(ctx, func(m *machine, steady context.Context) error {
		_, err := m.saveImage(steady, SaveOptions{Memory: withMemory || m.run.boundary.Virtual}, func(row *store.Image) error {
			if err := context.Cause(ctx); err != nil {
				return err
			}
			row.Base = d.Base()
			return d.mg.nameLocked(steady, *row, n)
		})
		return err
	})
}

// Close destroys what the draft has made, but for the cached steps and the images.
func (d *Draft) Close() {
	if d.builder != nil {
		d.builder.Close()
	}
	if err := d.takeDisk(""); err != nil {
		d.mg.cfg.Log.Error("cannot clean up", "error", err)
	}
	d.release()
	d.mg.trimSteps(d.mg.closing, d.model.Org)
}
