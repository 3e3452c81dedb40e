package machine

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/guest"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/store"
)

// builderPrefix starts no name that a user can choose.
const builderPrefix = "build--"

// hidden reports whether a name is a Builder's, which no request can reach.
func hidden(name string) bool { return strings.HasPrefix(name, builderPrefix) }

// Builder is a machine in which an image is made. It never sleeps. Its record stays
// that of a machine being created, so no list has it and start-up removes it.
type Builder struct {
	m     *machine
	agent *guest.Client
	// life ends when the machine is to go, and gone is closed when it has.
	life context.Context
	end  context.CancelCauseFunc
	gone chan struct{}
}

// BuilderOptions describes a builder. A zero field takes a new machine's default.
type BuilderOptions struct {
	Isolation   string
	CPUs        int
	MemoryBytes int64
}

// StartBuilder boots a builder from an image, or from an empty root if the image
// has no name. It is destroyed by Close, or at the end of ctx.
func (mg *Manager) StartBuilder(ctx context.Context, img Ref, o BuilderOptions) (*Builder, error) {
	use, boot := mg.useImage, (*machine).firstBoot
	if img.Name == "" {
		use, boot = mg.useEmptyImage, (*machine).launchBlank // no other machine could use its cached boot
	}
	from, release, err := use(ctx, img)
	if err != nil {
		return nil, err
	}
	defer release()
	if isTemplate(from) {
		from = filesOf(from)
		boot = func(m *machine, ctx context.Context) error { return m.launchTemplate(ctx, from) }
	}
	model, err := mg.describe(Options{Isolation: o.Isolation, CPUs: o.CPUs, MemoryBytes: o.MemoryBytes}, from)
	if err != nil {
		return nil, err
	}
	model.Org, model.Image = img.Org, "" // the digest keeps the files, and the name is free to go
	return mg.startBuilder(ctx, model, boot)
}

// useEmptyImage is useImage for an image without files, which has no record.
func (mg *Manager) useEmptyImage(ctx context.Context, _ Ref) (_ store.Image, release func(), err error) {
	w, err := mg.Workspace()
	if err != nil {
		return store.Image{}, nil, err
	}
	defer w.Close()
	tree, file := filepath.Join(w.Dir(), "tree"), filepath.Join(w.Dir(), "image")
	if err := errors.Join(os.Mkdir(tree, 0o755), os.Chmod(tree, 0o755)); err != nil {
		return store.Image{}, nil, err
	}
	if err := image.Pack(ctx, tree, file, io.Discard); err != nil {
		return store.Image{}, nil, err
	}
	sealed, err := blob.Seal(file)
	if err != nil {
		return store.Image{}, nil, err
	}
	row := store.Image{Digest: string(sealed.Digest)}
	mg.images.mu.Lock()
	defer mg.images.mu.Unlock()
	if err := mg.cfg.Blobs.Move(sealed); err != nil {
		return row, nil, err
	}
	return row, mg.holdImageLocked(&row), nil
}

// Copy boots another builder from this one's disk as it is now.
func (b *Builder) Copy(ctx context.Context) (*Builder, error) {
	var (
		model store.Machine
		c     capture
	)
	m := b.m
	err := m.inTurn(ctx, func(ctx context.Context) (err error) {
		model = m.row
		c, err = m.capture(ctx, newID(), false)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { m.tidy(c.remove(m.mg.cfg.Pool)) }()
	model.Family = ""
	return m.mg.startBuilder(ctx, model, func(m *machine, ctx context.Context) error { return m.launchCopy(ctx, c) })
}

func (mg *Manager) startBuilder(ctx context.Context, model store.Machine, boot func(*machine, context.Context) error) (*Builder, error) {
	model.SelfForks, model.SelfCheckpoints = 0, 0
	born, err := mg.reserve(model, []string{builderPrefix + newID()[:12]})
	if err != nil {
		return nil, err
	}
	m, steady := born[0], context.WithoutCancel(ctx)
	defer m.endTurn()
	err = mg.needSpace(steady, "build an image", lowSpace)
	if err == nil {
		err = mg.cfg.Store.WriteQuickly(steady, func(q *store.Queries) error { return mg.recordBirths(steady, q, born) })
	}
	if err == nil {
		err = boot(m, steady)
	}
	if err != nil {
		m.discard(steady)
		return nil, err
	}
	m.mu.Lock()
	b := &Builder{m: m, agent: m.leaseLocked().Guest(), gone: make(chan struct{})} // the lease is never released
	m.mu.Unlock()
	b.life, b.end = context.WithCancelCause(ctx)
	r := m.run
	mg.spawn(func() { b.watch(r) })
	return b, nil
}

func (m *machine) discard(ctx context.Context) {
	m.tidy(m.erase(ctx))
	m.forget()
}

// watch destroys the builder when its time has come. Where another machine would be
// paused for lack of space, a builder gives its space back.
func (b *Builder) watch(r *run) {
	defer close(b.gone)
	for b.life.Err() == nil {
		select {
		case <-b.life.Done():
		case <-b.m.mg.closing.Done():
			b.end(errClosing)
		case <-time.After(spaceInterval):
			if r.starved.Load() {
				b.end(fault.New(fault.NoSpace, "the server ran out of disk space during the build; %s", makeSpace))
			} else if err := b.m.mg.stopsBuilds(b.m.ref.Org); err != nil {
				b.end(err)
			}
		}
	}
	b.m.turn <- struct{}{} // even while the manager closes, which waits for this
	defer b.m.endTurn()
	b.m.discard(context.WithoutCancel(b.life))
}

// Guest talks to the builder's agent.
func (b *Builder) Guest() *guest.Client { return b.agent }

// Err says why the builder has been destroyed, if it has.
func (b *Builder) Err() error { return context.Cause(b.life) }

// Close destroys the builder. It may be repeated.
func (b *Builder) Close() {
	b.end(nil)
	select {
	case <-b.gone:
	case <-b.m.mg.closing.Done(): // watch may never have started
	}
}
