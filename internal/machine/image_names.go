package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/parts"
	"github.com/roostvm/roost/internal/store"
)

// Naming gives a template several names in one commit, with records of the caller's.
type Naming struct {
	// Names must not be empty.
	Names []string
	// Source, if set, says where the template came from.
	Source string
	// MayReplace is asked about each name that an image has, and Record is called for
	// each once it is the template's. Both are part of the commit.
	MayReplace, Record func(q *store.Queries, name string) error
}

// nameLocked records a template, whose files go to the first name. Each other name
// gets clones, so that it can be deleted by itself. It needs images.mu.
func (mg *Manager) nameLocked(ctx context.Context, row store.Image, n Naming) (err error) {
	ctx = context.WithoutCancel(ctx)
	row.Node, row.CreatedAt, row.Source = mg.node(), time.Now().UnixMilli(), cmp.Or(n.Source, row.Source)
	var rows, replaced []store.Image
	defer func() {
		for i := 1; err != nil && i < len(rows); i++ {
			err = errors.Join(err, captureOfImage(rows[i]).remove(mg.cfg.Pool))
		}
	}()
	for i, name := range n.Names {
		if err := CheckImageName(name); err != nil {
			return err
		}
		if row.Name = name; i > 0 {
			if row, err = mg.cloneTemplate(row); err != nil {
				return err
			}
		}
		rows = append(rows, row)
	}
	err = mg.writeImages(ctx, row.Org, func(q *store.Queries) error {
		for _, row := range rows {
			old, err := q.GetImage(ctx, store.GetImageParams{Org: row.Org, Name: row.Name})
			if err == nil {
				replaced, err = append(replaced, old), n.MayReplace(q, row.Name)
			}
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if err := q.DeleteImage(ctx, store.DeleteImageParams{Org: row.Org, Name: row.Name}); err != nil {
				return err
			}
			if err := q.InsertImage(ctx, store.InsertImageParams(row)); err != nil {
				return err
			}
			if err := n.Record(q, row.Name); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		mg.images.retired = append(mg.images.retired, replaced...)
		for _, row := range rows {
			mg.imageJob(row).nudge()
		}
	}
	return err
}

// cloneTemplate returns a record with files of its own, which share all their blocks.
func (mg *Manager) cloneTemplate(from store.Image) (store.Image, error) {
	pool, row := mg.cfg.Pool, from
	row.Disk = newID()
	err := pool.CloneDisk(from.Disk, row.Disk)
	if from.Snapshot != "" {
		row.Snapshot = row.Disk
		err = errors.Join(err, pool.LinkSnapshot(from.Snapshot, row.Snapshot))
	}
	if err == nil {
		err = captureOfImage(row).sync(pool)
	}
	if err != nil {
		return store.Image{}, errors.Join(err, captureOfImage(row).remove(pool))
	}
	return row, nil
}

// NameTemplate gives a template more names. No name can move while naming runs.
func (mg *Manager) NameTemplate(ctx context.Context, ref Ref, naming func() (Naming, error)) error {
	if err := mg.needSpace(ctx, "add a tag", lowSpace); err != nil {
		return err
	}
	release, err := mg.keepImage(ctx, ref)
	if err != nil {
		return err
	}
	defer release()
	return mg.changeImages(ctx, func() error {
		n, err := naming()
		if err != nil || len(n.Names) == 0 {
			return err
		}
		row, err := mg.findImage(ctx, ref)
		if err != nil {
			return err
		} else if !isTemplate(row) {
			return fault.New(fault.Invalid, "the image %q is no template", ref.Name)
		}
		if row, err = mg.cloneTemplate(row); err != nil {
			return err
		}
		if err := mg.nameLocked(ctx, row, n); err != nil {
			return errors.Join(err, captureOfImage(row).remove(mg.cfg.Pool))
		}
		return nil
	})
}

// SaveNamed is SaveImage under a Naming. The template has the machine's memory, if
// there is any.
func (mg *Manager) SaveNamed(ctx context.Context, ref Ref, n Naming) error {
	_, err := mg.operate(ctx, ref, func(m *machine, ctx context.Context) error {
		_, err := m.saveImage(ctx, SaveOptions{Memory: m.state() != Stopped}, func(row *store.Image) error {
			return mg.nameLocked(ctx, *row, n)
		})
		return m.failed(ctx, "save", err)
	})
	return err
}

// DropTemplates deletes the templates that choose names, though machines were made
// from them: each of those has its own disk and memory. No name can move meanwhile.
func (mg *Manager) DropTemplates(ctx context.Context, org string, choose func() ([]string, error)) error {
	return mg.changeImages(ctx, func() error {
		ctx := context.WithoutCancel(ctx)
		names, err := choose()
		if err != nil {
			return err
		}
		if slices.Contains(names, mg.DefaultImage()) {
			return fault.New(fault.Conflict, "the image %q is the default for new machines; first start the server with another --default-image", mg.DefaultImage())
		}
		var rows []store.Image
		err = mg.writeImages(ctx, org, func(q *store.Queries) error {
			for _, name := range names {
				row, err := q.GetImage(ctx, store.GetImageParams{Org: org, Name: name})
				if err != nil {
					return err
				}
				rows = append(rows, row)
				if err := q.DeleteImage(ctx, store.DeleteImageParams{Org: org, Name: name}); err != nil {
					return err
				}
			}
			return nil
		})
		if err == nil {
			mg.images.retired = append(mg.images.retired, rows...)
		}
		return err
	})
}

// OnImageDeleted has f called after each DeleteImage that succeeds, in place of any
// earlier one.
func (mg *Manager) OnImageDeleted(f func(context.Context, Ref)) { mg.images.deleted.Store(&f) }

// IsBuilt reports whether a built-in image is there. It reads no database.
func (mg *Manager) IsBuilt(name string) (bool, error) {
	digest, err := mg.cfg.Blobs.Lookup(parts.Image(name))
	return digest != "", err
}
