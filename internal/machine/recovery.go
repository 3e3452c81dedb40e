package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

const eventRecovered = "recovered"

// Outcome is what the recovery of a whole server has made of a machine, a volume or an image.
type Outcome struct {
	Owner
	// Lost says that it had no backup, and is gone.
	Lost bool
	// Until is the time after which changes may be missing.
	Until time.Time
	// Missing says in words what may be.
	Missing string
}

// RewindAll puts all that a single host's records name back to its last backup, as offloaded,
// and deletes what has none. The records are those of the time taken.
func RewindAll(ctx context.Context, q *store.Queries, taken time.Time) ([]Outcome, error) {
	machines, err := q.MachinesOnNode(ctx, store.LocalNode)
	if err != nil {
		return nil, err
	}
	for _, row := range machines {
		if !isSettled(row) {
			_, err := q.DeleteUnbornVolumes(ctx, row.ID)
			if err := errors.Join(err, q.DeleteMachine(ctx, row.ID)); err != nil {
				return nil, err
			}
		}
	}
	volumes, gone, volumesErr := rewindVolumes(ctx, q)
	images, imagesErr := rewindImages(ctx, q, taken)
	if err := errors.Join(volumesErr, imagesErr); err != nil {
		return nil, err
	}
	var all []Outcome
	for _, row := range slices.DeleteFunc(machines, unsettled) {
		o, err := recoverMachine(ctx, q, row, gone, taken)
		if err != nil {
			return nil, fmt.Errorf("rewind %s: %w", row.Name, err)
		}
		all = append(all, o)
	}
	for _, list := range [][]Outcome{all, volumes, images} {
		slices.SortFunc(list, func(a, b Outcome) int { return cmp.Or(cmp.Compare(a.Org, b.Org), cmp.Compare(a.Name, b.Name)) })
	}
	return slices.Concat(all, volumes, images), nil
}

func writtenAfter(t time.Time) string { return "what was written after " + showTime(t) }

// rewindVolumes also returns the ids of those that it has deleted.
func rewindVolumes(ctx context.Context, q *store.Queries) (all []Outcome, gone map[string]bool, _ error) {
	ids, err := q.VolumesOnNode(ctx, store.LocalNode)
	if err != nil {
		return nil, nil, err
	}
	gone = map[string]bool{}
	for _, id := range ids {
		row, rowErr := q.GetVolumeByID(ctx, id)
		last, lastErr := q.GetVolumeBackup(ctx, id)
		stored, err := allArchived(ctx, q, []file{diskFile(last.Disk)})
		if err := errors.Join(rowErr, unlessNotFound(lastErr), err); err != nil {
			return nil, nil, err
		}
		o := Outcome{Owner: Owner{Kind: OwnerVolume, Org: row.Org, Name: row.Name}}
		if stored {
			o.Until, err = RewindVolume(ctx, q, id, store.LocalNode)
			o.Missing = writtenAfter(o.Until)
		} else {
			o.Lost, gone[id], err = true, true, q.DeleteVolume(ctx, id)
		}
		if err != nil {
			return nil, nil, err
		}
		all = append(all, o)
	}
	return all, gone, nil
}

func rewindImages(ctx context.Context, q *store.Queries, taken time.Time) (all []Outcome, _ error) {
	images, err := q.ImagesOnNode(ctx, store.LocalNode)
	if err != nil {
		return nil, err
	}
	for _, row := range images {
		o := Outcome{Owner: Owner{Kind: OwnerImage, Org: row.Org, Name: row.Name}, Until: taken}
		if err = RewindImage(ctx, q, row, store.LocalNode); errors.Is(err, ErrNoBackup) {
			o.Lost, err = true, q.DeleteImage(ctx, store.DeleteImageParams{Org: row.Org, Name: row.Name})
		}
		if err != nil {
			return nil, err
		}
		all = append(all, o)
	}
	return all, nil
}

func recoverMachine(ctx context.Context, q *store.Queries, row store.Machine, goneVolumes map[string]bool, taken time.Time) (Outcome, error) {
	o := Outcome{Owner: Owner{Kind: OwnerMachine, Org: row.Org, Name: row.Name}}
	last, lastErr := q.GetMachineBackup(ctx, row.ID)
	stored, err := allArchived(ctx, q, []file{diskFile(last.Disk), blobFile(row.ImageDigest)})
	if err := errors.Join(unlessNotFound(lastErr), err); err != nil {
		return o, err
	} else if !stored {
		return Outcome{Owner: o.Owner, Lost: true}, q.DeleteMachine(ctx, row.ID)
	}
	var missing []string
	for _, a := range attachmentsOf(row) {
		loss := "its volume " + a.Volume
		if !goneVolumes[a.ID] || slices.Contains(missing, loss) { // one that awaits another path comes twice
			continue
		}
		row.Volumes, row.NextVolumes = parseAttachments(row.Volumes).without(a.Volume).String(), parseAttachments(row.NextVolumes).without(a.Volume).String()
		if missing = append(missing, loss); a.Pending != PendingAttach {
			last.Snapshot = "" // the memory has it mounted
		}
	}
	if err := errors.Join(q.SaveMachine(ctx, row), q.PutMachineBackup(ctx, store.PutMachineBackupParams(last))); err != nil {
		return o, err
	}
	r, err := RewindMachine(ctx, q, row.ID, store.LocalNode)
	if err != nil {
		return o, err
	}
	if o.Until = r.Taken; r.Current {
		o.Until = taken
	}
	if r.MemoryLost {
		missing = append(missing, "its processes")
	}
	for _, c := range r.Checkpoints {
		missing = append(missing, "its checkpoint "+c.ID)
	}
	o.Missing = strings.Join(append([]string{writtenAfter(o.Until)}, missing...), ", ")
	return o, recordEvent(ctx, q, row.ID, eventRecovered, "the server was recovered from its backups, and this may be missing from the machine: "+o.Missing)
}

// TakeBackAll makes the disks of a single host's offloaded machines and volumes from those
// of their copies that have been fetched. No Manager may be open.
func TakeBackAll(ctx context.Context, db *store.Store, pool *disk.Pool, fetched func(copyID string) bool) error {
	mg := &Manager{cfg: Config{Pool: pool}}
	return db.Write(ctx, func(q *store.Queries) error {
		machines, machinesErr := q.MachineBackupsOnNode(ctx, store.LocalNode)
		volumes, err := q.VolumeBackupsOnNode(ctx, store.LocalNode)
		err = errors.Join(machinesErr, err)
		for _, last := range machines {
			if err == nil && fetched(last.Disk) {
				var row store.Machine
				if row, err = q.GetMachine(ctx, last.Machine); err == nil {
					err = errors.Join(mg.putBack(last.Disk, row.Disk), setOffloaded(ctx, q, row.ID, false))
				}
			}
		}
		for _, last := range volumes {
			if err == nil && fetched(last.Disk) {
				err = mg.putBack(last.Disk, last.Volume)
				last.Offloaded, last.Version = false, steadyVersion(pool.Path(disk.Disks, last.Volume))
				err = errors.Join(err, q.PutVolumeBackup(ctx, store.PutVolumeBackupParams(last)))
			}
		}
		return err
	})
}
