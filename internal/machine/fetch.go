package machine

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// needs is what an operation is about to open, beside the machine's base.
type needs struct {
	// disk is the machine's own.
	disk    bool
	files   []file
	volumes attachments
}

// absence is the error of an operation that needs what is being fetched. inTurn waits for
// that without the turn and then begins the operation again, which must so far have
// changed nothing.
type absence struct {
	wait func(context.Context) error
}

var errFetching = fault.New(fault.Unavailable, "the machine's files are being fetched from the object store; try again shortly")

func (*absence) Error() string { return errFetching.Error() }
func (*absence) Unwrap() error { return errFetching }

func isAbsence(err error) bool {
	_, ok := errors.AsType[*absence](err)
	return ok
}

// need returns nil once the host has all that n names, and until then an absence.
func (m *machine) need(ctx context.Context, n needs) error {
	mg := m.mg
	if m.backup.job == nil {
		return nil
	}
	m.mu.Lock()
	m.backup.neededAt, m.backup.dropped = time.Now(), false
	m.mu.Unlock()
	last, err := mg.lastBackup(ctx, m.row.ID)
	if err != nil {
		return err
	}
	files, returning := append([]file{blobFile(m.row.ImageDigest)}, n.files...), n.disk && last.Offloaded
	if returning {
		files = slices.Insert(files, 0, diskFile(last.Disk))
	}
	if files, err = mg.absent(ctx, files); err != nil {
		return err
	}
	var volumes []string
	for _, a := range n.volumes {
		if stored, err := mg.lastVolumeBackup(ctx, a.ID); err != nil {
			return err
		} else if stored.Offloaded {
			volumes = append(volumes, a.ID)
		}
	}
	switch {
	case len(files) > 0 || len(volumes) > 0:
		return m.startFetch(ctx, last, files, volumes, returning)
	case returning:
		return m.takeBack(ctx, last)
	}
	return nil
}

// needToStart is need for a start from the machine's disk, and from memory unless that is zero.
func (m *machine) needToStart(ctx context.Context, from memory) error {
	return m.need(ctx, needs{disk: true, files: from.files(), volumes: attachmentsOf(m.row)})
}

// needStates is need for the disks of checkpoints, by their ids, or of Current.
func (m *machine) needStates(ctx context.Context, ids ...string) error {
	var n needs
	for _, id := range ids {
		if id == Current {
			n.disk = true
		} else if c, err := m.findCheckpoint(ctx, id); err != nil {
			return err
		} else {
			n.files = append(n.files, diskFile(c.Disk))
		}
	}
	return m.need(ctx, n)
}

// absent returns those of the files that are only in the bucket.
func (mg *Manager) absent(ctx context.Context, files []file) (missing []file, _ error) {
	for _, f := range files {
		if mg.backups == nil || mg.onHost(f) {
			continue
		}
		if row, err := archived(ctx, mg.cfg.Store.Read, f); err != nil {
			return nil, err
		} else if row.Ref != "" {
			missing = append(missing, f)
		}
	}
	return missing, nil
}

// startFetch also tries for the checkpoints that a returning machine shows, so that its
// first command finds them.
func (m *machine) startFetch(ctx context.Context, last store.MachineBackup, files []file, volumes []string, returning bool) error {
	mg, life := m.mg, m.backup.job.life
	all, err := mg.cfg.Store.Read.ListCheckpoints(ctx, m.row.ID)
	if err != nil {
		return err
	}
	relatives := func(f file) []string {
		if i := slices.IndexFunc(all, func(c store.Checkpoint) bool { return c.Disk == f.id }); i >= 0 {
			return append(neighbours(all, all[i]), last.Disk)
		}
		var disks []string
		for _, c := range slices.Backward(all) {
			disks = append(disks, c.Disk)
		}
		return disks
	}
	wait := mg.detached(func() error {
		err := mg.fetchAll(life, files, relatives)
		for i := 0; err == nil && i < len(volumes); i++ {
			err = mg.fetchVolume(volumes[i])
		}
		if err == nil && returning {
			_ = mg.fetchAll(life, mg.viewsToFetch(life, all), relatives) // fetchViews tries again
		}
		if life.Err() != nil {
			return nil // the operation finds the machine gone
		}
		return err
	})
	return &absence{wait}
}

// takeBack makes the fetched copy of an offloaded machine its disk.
func (m *machine) takeBack(ctx context.Context, last store.MachineBackup) error {
	if err := m.checkStillOwn(ctx); err != nil {
		return err
	}
	if err := m.mg.putBack(last.Disk, m.row.Disk); err != nil {
		return err
	}
	err := m.mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return setOffloaded(ctx, q, m.row.ID, false) })
	if err == nil && m.egress.guard.Load() != nil { // its policy may have been compiled without its base
		m.egress.mu.Lock()
		defer m.egress.mu.Unlock()
		m.enforceLocked()
	}
	return err
}

func setOffloaded(ctx context.Context, q *store.Queries, machineID string, offloaded bool) error {
	return q.SetMachineOffloaded(ctx, store.SetMachineOffloadedParams{Machine: machineID, Offloaded: offloaded})
}

// putBack makes an offloaded disk from its copy, in place of what a crash may have left.
func (mg *Manager) putBack(copyID, id string) error {
	pool := mg.cfg.Pool
	if err := pool.Remove(disk.Disks, id); err != nil {
		return err
	}
	if err := pool.CloneDisk(copyID, id); err != nil {
		return err
	}
	return pool.Sync(disk.Disks, id)
}

// putBackIfHere is putBack, or leaves no such disk if the host lacks the copy.
func (mg *Manager) putBackIfHere(copyID, id string) error {
	if !mg.onHost(diskFile(copyID)) {
		return mg.cfg.Pool.Remove(disk.Disks, id)
	}
	return mg.putBack(copyID, id)
}

// fetchAll takes one file after another, so that each can share the blocks of those before.
// relatives, if set, lists a disk's likely bases, the likeliest first.
func (mg *Manager) fetchAll(ctx context.Context, files []file, relatives func(file) []string) error {
	for _, f := range files {
		var disks []string
		if relatives != nil && f.area == disk.Disks {
			disks = relatives(f)
		}
		if err := mg.fetch(ctx, f, disks); err != nil {
			return err
		}
	}
	return nil
}

// fetch brings a file to the host, unless it is there or has been deleted. Callers at the
// same time share the work. Its errors are fit for users.
func (mg *Manager) fetch(ctx context.Context, f file, relatives []string) error {
	if f.area == blobArea {
		ctx = mg.closing // it is no one caller's
	}
	_, err, _ := mg.backups.fetches.Do(string(f.area)+"/"+f.id, func() (any, error) {
		if mg.onHost(f) {
			return nil, nil
		}
		row, err := archived(ctx, mg.cfg.Store.Read, f)
		if err == nil && f.area == blobArea {
			err = mg.fetchBlob(ctx, row)
		} else if err == nil {
			err = mg.fetchIntoPool(ctx, f, row, relatives)
		}
		if err == nil || ctx.Err() != nil {
			return nil, err
		} else if !mg.named(ctx, f) {
			return nil, nil
		}
		mg.cfg.Log.Error("cannot fetch from the object store", "area", f.area, "id", f.id, "error", err)
		return nil, mg.explainFetch(ctx, row, err)
	})
	return err
}

func (mg *Manager) fetchIntoPool(ctx context.Context, f file, row store.ArchivedFile, relatives []string) error {
	release, err := mg.claimSpace(ctx, "fetch from the object store", criticalSpace, row.Bytes)
	if err != nil {
		return err
	}
	defer release()
	var base store.ArchivedFile
	if bases := mg.basesAmong(ctx, relatives); len(bases) > 0 {
		base = bases[0]
	}
	if err := mg.get(ctx, row, mg.pathOf(f), base); err != nil {
		return err
	}
	// Whoever deletes a record removes its files afterwards, and may have come too early.
	if !mg.named(context.WithoutCancel(ctx), f) {
		return mg.cfg.Pool.Remove(f.area, f.id)
	}
	return nil
}

func (mg *Manager) fetchBlob(ctx context.Context, row store.ArchivedFile) error {
	w, err := mg.Workspace()
	if err != nil {
		return err
	}
	defer w.Close()
	if room := w.Room(); room < row.Bytes {
		return fault.New(fault.NoSpace, "the server needs %s free to fetch an image and has %s; %s", showBytes(row.Bytes), showBytes(room), makeSpace)
	}
	path := filepath.Join(w.Dir(), "blob")
	if err := mg.get(ctx, row, path, store.ArchivedFile{}); err != nil {
		return err
	}
	sealed, err := blob.Seal(path)
	if err != nil {
		return err
	} else if string(sealed.Digest) != row.ID {
		return fmt.Errorf("the bucket gave the blob %s in place of %s", sealed.Digest, row.ID)
	}
	mg.images.mu.Lock()
	defer mg.images.mu.Unlock()
	return mg.cfg.Blobs.Move(sealed)
}
