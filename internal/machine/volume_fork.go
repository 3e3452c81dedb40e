package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// forkedVolumes are the volumes of a fork's source.
type forkedVolumes struct {
	source *machine
	list   attachments
	// captured names, by its id, the disk that holds each writable one as it was at
	// the fork's instant. No record does.
	captured map[string]string
}

func (m *machine) volumesToFork() *forkedVolumes {
	return &forkedVolumes{source: m, list: parseAttachments(m.row.Volumes), captured: map[string]string{}}
}

// capture is the machine's own, with the writable volumes at the same instant. The caller
// calls catchUpAfterCapture.
func (f *forkedVolumes) capture(ctx context.Context, withMemory bool) (capture, error) {
	m := f.source
	if len(f.list) == 0 {
		return m.captureWith(ctx, newID(), withMemory, nil)
	}
	if err := f.admitClones(ctx); err != nil {
		return capture{}, err
	}
	// Most of the writing back happens here, while the guest still runs.
	if err := m.run.syncMountedVolumes(); err != nil {
		return capture{}, err
	}
	return m.captureWith(ctx, newID(), withMemory, func() error {
		if err := m.run.syncMountedVolumes(); err != nil {
			return err
		}
		for _, a := range f.list.writable() {
			f.captured[a.ID] = newID()
			if err := m.mg.cfg.Pool.CloneDisk(a.ID, f.captured[a.ID]); err != nil {
				return err
			}
		}
		return nil
	})
}

// maxLeftClones is how many clones that no machine holds an organization may have, and
// still fork a sandbox into more.
const maxLeftClones = 100

// admitClones keeps clones from piling up unnoticed. Forks of a sandbox come and go by
// themselves, and code that was written for E2B does not expect to be left a volume by each.
func (f *forkedVolumes) admitClones(ctx context.Context) error {
	m := f.source
	if m.row.Sandbox == "" || len(f.list.writable()) == 0 {
		return nil
	}
	rows, err := m.mg.cfg.Store.Read.ListVolumes(ctx, m.ref.Org)
	if err != nil {
		return err
	}
	return checkLeftClones(rows, m.mg.volumeUsers())
}

func checkLeftClones(volumes []store.Volume, users map[string][]VolumeUser) error {
	left := slices.DeleteFunc(slices.Clone(volumes), func(v store.Volume) bool { return v.ClonedFrom == "" || len(users[v.ID]) > 0 })
	if len(left) < maxLeftClones {
		return nil
	}
	return fault.New(fault.Conflict, "each fork gets a clone of its source's volumes, which outlives it, and earlier forks have left %d, such as %q; "+
		"delete those that you do not need with Volume.destroy or: roost volume delete VOLUME", len(left), left[0].Name)
}

func (f *forkedVolumes) remove() (err error) {
	for _, id := range f.captured {
		err = errors.Join(err, f.source.mg.cfg.Pool.Remove(disk.Disks, id))
	}
	return err
}

// giveTo gives a copy that is being born the read-only volumes, and clones of the
// others. If the copy is not born, erase deletes the clones.
func (f *forkedVolumes) giveTo(ctx context.Context, child *machine) (err error) {
	if len(f.list) == 0 {
		return nil
	}
	mg, pool := child.mg, child.mg.cfg.Pool
	unrecorded := map[string]string{}
	defer func() {
		for _, id := range unrecorded {
			err = errors.Join(err, pool.Remove(disk.Disks, id))
		}
	}()
	for source, captured := range f.captured {
		id := newID()
		unrecorded[source] = id
		if err := errors.Join(pool.CloneDisk(captured, id), pool.Sync(disk.Disks, id)); err != nil {
			return err
		}
	}

	mg.volumes.mu.Lock()
	defer mg.volumes.mu.Unlock()
	mounts := make([]Mount, len(f.list))
	for i, a := range f.list {
		if mounts[i] = a.Mount; !a.ReadOnly {
			if mounts[i].Volume, err = child.recordCloneLocked(ctx, a.Volume, unrecorded[a.ID]); err != nil {
				return err
			}
			delete(unrecorded, a.ID)
		}
	}
	return child.takeVolumesLocked(ctx, mounts)
}

// recordCloneLocked makes a volume of the disk id, and returns the name that it found
// for it. It needs the volumes' mu.
func (m *machine) recordCloneLocked(ctx context.Context, source, id string) (string, error) {
	row, err := m.mg.findVolume(ctx, Ref{Org: m.ref.Org, Name: source})
	if err != nil {
		return "", err
	}
	row.ID, row.ClonedFrom, row.ClonedFor, row.CreatedAt = id, source, m.row.ID, time.Now().UnixMilli()
	for attempt := 1; ; attempt++ {
		row.Name = cloneName(source, m.ref.Name, attempt)
		err := m.mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.InsertVolume(ctx, store.InsertVolumeParams(row)) })
		if !store.IsDuplicate(err) {
			return row.Name, err
		}
	}
}

// cloneName is VOLUME-COPY, with a number from the second attempt on. It shortens
// the volume's part to fit.
func cloneName(volume, copyName string, attempt int) string {
	suffix := "-" + copyName
	if attempt > 1 {
		suffix += fmt.Sprint("-", attempt)
	}
	return volume[:min(len(volume), maxVolumeNameBytes-len(suffix))] + suffix
}
