package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/filelock"
	"github.com/roostvm/roost/internal/store"
)

var (
	errStoreFailed = fault.New(fault.Unavailable, "the object store cannot be reached, or refuses the server; the server's log has the cause")
	errStoreUnset  = fault.New(fault.Conflict, "what this needs is only in an object store, and the server has none set; "+
		"nothing was lost; start it with its former --object-store")
)

// storeError keeps the store's address, which the archive's faults name, from users.
func storeError(err error) error {
	_, damage := errors.AsType[*archive.Damage](err)
	if kind := fault.KindOf(err); damage || kind == fault.Internal || kind == fault.NoSpace || errors.Is(err, store.ErrUnreachable) {
		return err
	}
	return fmt.Errorf("%w: %w", errStoreFailed, err)
}

func (mg *Manager) baseFor(row store.ArchivedFile) archive.Base {
	if row.Ref == "" {
		return archive.Base{}
	}
	return archive.Base{Path: mg.pathOf(diskFile(row.ID)), Ref: archive.Ref(row.Ref)}
}

// publisher commits a transaction of which record is a part.
type publisher func(record func(context.Context, *store.Queries) error) error

// put sends the file that row describes, and has publish record it.
func (mg *Manager) put(ctx context.Context, row, base store.ArchivedFile, publish publisher) error {
	f := file{disk.Area(row.Area), row.ID}
	a, err := mg.cfg.Backups.Archive(ctx)
	if err != nil {
		return storeError(err)
	}
	if f.area == disk.Disks {
		if err := awaitUnmount(ctx, mg.pathOf(f)); err != nil {
			return err
		}
		// Once it is published, later backups trust it to hold what the bucket does.
		if err := mg.cfg.Pool.Sync(f.area, f.id); err != nil {
			return err
		}
	}
	hold, err := a.Begin(ctx)
	if err != nil {
		return storeError(err)
	}
	defer hold.Release()
	put := hold.PutFile
	if f.area == disk.Snapshots {
		put = hold.PutDir
	}
	ref, stats, err := put(ctx, mg.pathOf(f), mg.baseFor(base))
	if err != nil {
		return storeError(err)
	}
	mg.cfg.Log.Debug("sent to the object store", "area", f.area, "id", f.id, "read", stats.Read, "sent", stats.Sent)
	row.Ref = string(ref)
	return publish(func(ctx context.Context, q *store.Queries) error {
		if err := hold.Confirm(ctx, q); err != nil {
			return err
		}
		return q.PutArchivedFile(ctx, store.PutArchivedFileParams(row))
	})
}

// awaitUnmount is for the disk that a restore has made a checkpoint. Its filesystem can
// linger in another mount namespace, and writes once more as it ends.
func awaitUnmount(ctx context.Context, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return filelock.Await(ctx, f, filelock.Shared, runtimeTimeout)
}

// get makes path, durably and whole or not at all.
func (mg *Manager) get(ctx context.Context, row store.ArchivedFile, path string, base store.ArchivedFile) error {
	if !mg.backsUp() {
		return errStoreUnset
	}
	a, err := mg.cfg.Backups.Archive(ctx)
	if err != nil {
		return storeError(err)
	}
	get := a.GetFile
	if disk.Area(row.Area) == disk.Snapshots {
		get = a.GetDir
	}
	_, err = get(ctx, archive.Ref(row.Ref), path, mg.baseFor(base))
	return storeError(err)
}

// explainFetch turns the failure of a fetch into an error for users.
func (mg *Manager) explainFetch(ctx context.Context, row store.ArchivedFile, err error) error {
	if damage, ok := errors.AsType[*archive.Damage](err); ok {
		if err := mg.markDamaged(ctx, archive.Ref(row.Ref)); err != nil {
			mg.cfg.Log.Error("cannot record damage", "error", err)
		}
		if disk.Area(row.Area) == disk.Snapshots {
			return fault.New(fault.Conflict, "saved memory cannot be fetched, and nothing was changed: %v; "+
				"to do without the processes, stop the machine, or fork with --disk-only", damage)
		}
		return fault.New(fault.Conflict, "a disk or an image cannot be fetched, and nothing was changed: %v", damage)
	}
	if f, ok := errors.AsType[*fault.Error](err); ok {
		return f
	}
	return fault.New(fault.Internal, "could not fetch from the object store, and nothing was lost; the server's log has the cause")
}

func (mg *Manager) markDamaged(ctx context.Context, refs ...archive.Ref) error {
	return mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		for _, ref := range refs {
			if err := MarkDamaged(ctx, q, ref); err != nil {
				return err
			}
		}
		return nil
	})
}

// check reads files back from the bucket. It marks those that are damaged, and fails with the
// first archive.Damage.
func (mg *Manager) check(ctx context.Context, files []file) error {
	var refs []archive.Ref
	for _, f := range files {
		if row, err := archived(ctx, mg.cfg.Store.Read, f); err != nil {
			return err
		} else if row.Ref != "" {
			refs = append(refs, archive.Ref(row.Ref))
		}
	}
	if len(refs) == 0 {
		return nil
	}
	a, err := mg.cfg.Backups.Archive(ctx)
	if err != nil {
		return storeError(err)
	}
	report, err := a.Verify(ctx, refs, true)
	if err != nil || len(report.Damage) == 0 {
		return storeError(err)
	}
	var damaged []archive.Ref
	for _, damage := range report.Damage {
		damaged = append(damaged, damage.Refs...)
	}
	return cmp.Or[error](mg.markDamaged(ctx, damaged...), &report.Damage[0])
}
