package machine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/exportfile"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/image"
	"github.com/roostvm/roost/internal/store"
	"github.com/roostvm/roost/internal/tartree/layer"
	"github.com/roostvm/roost/internal/wire"
)

const (
	// helperSilence is how long a helper may send nothing, and helperLife how long it may send.
	helperSilence = 5 * time.Minute
	helperLife    = 48 * time.Hour
	exportedDisk  = "exported"
)

// export is one Export in the making.
type export struct {
	scratch
	contents exportfile.Contents
}

// Export writes a machine, or one of its checkpoints, as a file of the package exportfile.
// It neither wakes the machine nor holds up its other operations.
func (mg *Manager) Export(ctx context.Context, ref Ref, checkpoint string, w io.Writer) error {
	m, err := mg.find(ref)
	if err != nil {
		return err
	}
	ctx, leave, err := mg.enterTransfer(ctx, ref.Org, "exports")
	if err != nil {
		return err
	}
	defer leave()
	e := &export{}
	defer e.close(ctx)
	e.contents.Explain = func(err error) error { return m.explainExport(ctx, err) }
	err = m.inTurn(ctx, func(ctx context.Context) error { return m.gatherExport(ctx, e, cmp.Or(checkpoint, Current)) })
	if err == nil {
		err = e.write(ctx, w)
	}
	return m.explainExport(ctx, err)
}

func (m *machine) explainExport(ctx context.Context, err error) error {
	if e, ok := errors.AsType[*wire.Error](err); ok && e.Code == wire.CodeUnfit {
		err = layer.Unfit(e.Message)
	}
	unfit, isUnfit := errors.AsType[layer.Unfit](err)
	_, explained := errors.AsType[*fault.Error](err)
	switch {
	case err == nil, explained:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isUnfit:
		return fault.New(fault.Conflict, "%q cannot be exported: %.500s", m.ref.Name, unfit)
	}
	m.log.Error("cannot export", "error", err)
	return fault.New(fault.Internal, "could not export %q, which is as it was; the server's log has the cause", m.ref.Name)
}

// gatherExport gives the export its own name for the disk, so that it can go on whatever
// becomes of the machine.
func (m *machine) gatherExport(ctx context.Context, e *export, id string) error {
	if err := m.needStates(ctx, id); err != nil {
		return err
	}
	if err := m.mg.needSpace(ctx, "export a machine", restoreSpace); err != nil {
		return err
	}
	if err := e.open(m.mg, m.row, "exp"); err != nil {
		return err
	}
	manifest := &e.contents.Manifest
	*manifest = m.manifest()
	if id != Current {
		madeAt, err := m.linkDisk(ctx, id, e.file(exportedDisk))
		manifest.Checkpoint, manifest.Time = id, store.TimeOf(madeAt)
		return err
	}
	c, err := m.capture(ctx, newID(), false)
	if err != nil {
		return err
	}
	pool := m.mg.cfg.Pool
	return errors.Join(os.Link(pool.Path(disk.Disks, c.disk), e.file(exportedDisk)), c.remove(pool))
}

func (m *machine) manifest() exportfile.Manifest {
	row, size, config := m.row, wantedOf(m.row), decode[image.Config](m.row.ImageConfig)
	manifest := exportfile.Manifest{
		Name: row.Name, Arch: runtime.GOARCH, Isolation: row.Isolation, Time: time.Now().UTC(),
		CPUs: size.CPUs, MemoryBytes: size.MemoryBytes, DiskBytes: size.DiskBytes, Processes: int(row.Processes),
		SelfForks: int(row.SelfForks), SelfCheckpoints: int(row.SelfCheckpoints),
		Env: decode[map[string]string](row.Environment), Labels: decode[[]string](row.Labels),
		Image: exportfile.Image{
			Name: row.Image, Digest: row.ImageDigest,
			Env: config.Env, User: config.User, WorkDir: config.WorkDir, Entrypoint: config.Entrypoint, Cmd: config.Cmd,
		},
		Privileges: exportfile.Privileges(decode[Privileges](row.Privileges)), Resources: exportfile.Resources(decode[Resources](row.Resources)),
	}
	policy, info := m.egressPolicy(), infoOf(row)
	if policy.Filters() {
		manifest.Egress = policy.JSON()
	}
	leftOut := func(what exportfile.Omission, had bool) {
		if had {
			manifest.LeftOut = append(manifest.LeftOut, what)
		}
	}
	leftOut(exportfile.Volumes, len(info.Volumes) > 0)
	leftOut(exportfile.Networks, len(info.Networks) > 0)
	leftOut(exportfile.PublicURL, info.URL.Auth == URLPublic)
	leftOut(exportfile.DefaultEgress, policy.Source == EgressOfMachine && policy.Document().WithinDefault && m.mg.DefaultEgress(row.Org).Filters())
	return manifest
}

func (e *export) write(ctx context.Context, w io.Writer) error {
	base, err := e.run.mg.bases.Mount(ctx, e.run.spec.Image)
	if err != nil {
		return err
	}
	e.contents.Image = func(w io.Writer) error { return layer.PackAll(whileWriter{ctx, w}, base) }
	if e.run.boundary.Virtual {
		return e.withHelper(ctx, []string{exportedDisk}, func(l *link, disks []wire.Disk) error {
			return e.run.ask(ctx, helperLife, func(ctx context.Context) error { return e.writeFromHelper(ctx, w, l, disks[0]) })
		})
	}
	mounted := e.run.overlay
	if err := mounted.MountToRead(base, e.file(exportedDisk)); err != nil {
		return err
	}
	e.contents.Changes = func(w io.Writer) error {
		return layer.PackChanges(whileWriter{ctx, w}, mounted.Root(), mounted.Upper())
	}
	return exportfile.Write(w, e.contents)
}

// writeFromHelper passes on the helper's tar unread. An import trusts it no more than any other.
func (e *export) writeFromHelper(ctx context.Context, w io.Writer, l *link, lent wire.Disk) error {
	base, err := os.Stat(e.run.spec.Image)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(helperSilence, cancel)
	changes, beside, err := l.agent.PackChanges(ctx, lent)
	if silence.Stop(); err != nil {
		return err
	}
	defer changes.Close()
	if beside.Docker {
		e.contents.Manifest.LeftOut = append(e.contents.Manifest.LeftOut, exportfile.Docker)
	}
	e.contents.Changes = func(w io.Writer) error {
		most := maxTarBytes(lent.Size + base.Size()) // a renamed directory has the image's files too
		n, err := io.Copy(w, io.LimitReader(timedReader{changes, silence}, most))
		if err == nil && n == most {
			return errors.New("the helper sent more than the disk can hold")
		}
		return err
	}
	return exportfile.Write(w, e.contents)
}

// maxTarBytes bounds the tar of a disk's files, whose headers and extents count too.
func maxTarBytes(diskBytes int64) int64 { return 3 * diskBytes }

// timedReader runs a timer during each read.
type timedReader struct {
	r       io.Reader
	silence *time.Timer
}

func (t timedReader) Read(p []byte) (int, error) {
	t.silence.Reset(helperSilence)
	defer t.silence.Stop()
	return t.r.Read(p)
}

// whileWriter fails once its context has ended.
type whileWriter struct {
	ctx context.Context
	w   io.Writer
}

func (w whileWriter) Write(p []byte) (int, error) {
	if err := w.ctx.Err(); err != nil {
		return 0, err
	}
	return w.w.Write(p)
}
