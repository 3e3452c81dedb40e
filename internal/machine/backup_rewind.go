package machine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/roostvm/roost/internal/store"
)

// ErrNoBackup says that there is nothing to rewind to. The records are as they were.
var ErrNoBackup = errors.New("it has no backup")

// Rewound says what a rewind has cost a machine.
type Rewound struct {
	// Before is the record as it was, and Taken the instant of the backup.
	Before store.Machine
	Taken  time.Time
	// Current says that by the record, the backup has all that was on the disk.
	Current bool
	// MemoryLost says that it had processes, and is stopped now.
	MemoryLost bool
	// Checkpoints were not in the bucket, and have been deleted.
	Checkpoints []store.Checkpoint
}

// RewindMachine puts a machine back to its last backup, as offloaded on a node. Its settings
// stay as they are. No Manager may have the machine, and its volumes must be rewound too.
func RewindMachine(ctx context.Context, q *store.Queries, id, node string) (Rewound, error) {
	row, err := q.GetMachineOfAnyIntent(ctx, id)
	if err != nil {
		return Rewound{}, err
	}
	last, err := q.GetMachineBackup(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Rewound{Before: row}, ErrNoBackup
	} else if err != nil {
		return Rewound{}, err
	}
	r := Rewound{Before: row, Taken: store.TimeOf(last.TakenAt)}
	state := State(row.State)
	r.Current = last.Offloaded || !state.live() && last.Version == restingVersion(row)
	kept, err := r.dropUnstored(ctx, q, &row, &last)
	if err != nil {
		return r, err
	}
	saved, err := allArchived(ctx, q, hibernationOf(row).files())
	if err != nil {
		return r, err
	}

	// A record that still names the snapshot has not run since, and nor have its volumes' writers.
	if state != Hibernated || !saved || last.Snapshot != row.Snapshot || row.Intent == intentStop {
		r.MemoryLost = state != Stopped && row.Intent != intentStop
		row = moved(row, Stopped)
		row.LastRunningAt = r.Before.LastRunningAt
	}
	if row.Intent == intentStop {
		row.Intent = ""
	}
	if !r.Current {
		if (state == Stopped || r.Before.Intent == intentStop) && row.WakeAt == 0 {
			last.WakeAt = 0 // cron must not start what its user has stopped
		}
		row = asOf(row, last, kept)
	}
	if !r.Current || len(r.Checkpoints) > 0 {
		row.SavedStamp = stampUnknown
	}
	// With a new id, no file that the machine's old node comes back with passes for its disk.
	row.Disk, row.UpdatedAt = newID(), time.Now().UnixMilli()
	last.Offloaded, last.Version, last.Head, last.Branch = true, restingVersion(row), row.Head, row.Branch
	return r, errors.Join(
		q.SaveMachine(ctx, row),
		q.PutMachineBackup(ctx, store.PutMachineBackupParams(last)),
		q.GiveMachineToNode(ctx, store.GiveMachineToNodeParams{ID: id, Node: node}))
}

// dropUnstored deletes the checkpoints that the bucket lacks, and returns the others.
func (r *Rewound) dropUnstored(ctx context.Context, q *store.Queries, row *store.Machine, last *store.MachineBackup) (kept []store.Checkpoint, _ error) {
	all, err := q.ListCheckpoints(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if stored, err := allArchived(ctx, q, captureOf(c).files()); err != nil {
			return nil, err
		} else if stored {
			kept = append(kept, c)
			continue
		}
		heir, err := q.RemoveCheckpoint(ctx, row.ID, c.ID)
		if err != nil {
			return nil, err
		}
		for _, head := range []*string{&row.Head, &last.Head} {
			if *head == c.ID {
				*head = heir
			}
		}
		r.Checkpoints = append(r.Checkpoints, c)
	}
	return kept, nil
}

// asOf returns row with the columns that go with the backup's disk. As in a restore, a new
// branch begins, and the size that was last asked for waits for a boot.
func asOf(row store.Machine, last store.MachineBackup, checkpoints []store.Checkpoint) store.Machine {
	have, want := sizeOf(row), wantedOf(row)
	have.DiskBytes = last.DiskBytes
	row = sized(row, have, want)
	row.Source, row.Head, row.Branch, row.WakeAt = last.Source, "", row.Branch+1, last.WakeAt
	has := func(id string) bool {
		return slices.ContainsFunc(checkpoints, func(c store.Checkpoint) bool { return c.ID == id })
	}
	if last.Head == "" || has(last.Head) {
		row.Head = last.Head
		return row
	}
	// The head has been deleted since. Before it on its branch is an ancestor, and so is the source.
	for _, c := range checkpoints {
		if c.ID == last.Source || c.Branch == last.Branch && c.Position <= last.Position {
			row.Head = c.ID
		}
	}
	return row
}

// RewindVolume puts a volume back to its last backup, as offloaded on a node, and returns
// the backup's instant. That node must be the one of all the machines that hold it.
func RewindVolume(ctx context.Context, q *store.Queries, id, node string) (taken time.Time, _ error) {
	last, err := q.GetVolumeBackup(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return taken, ErrNoBackup
	} else if err != nil {
		return taken, err
	}
	last.Offloaded = true
	return store.TimeOf(last.TakenAt), errors.Join(
		q.PutVolumeBackup(ctx, store.PutVolumeBackupParams(last)),
		q.GiveVolumeToNode(ctx, store.GiveVolumeToNodeParams{ID: id, Node: node}))
}

// RewindImage gives a node an image that the bucket has.
func RewindImage(ctx context.Context, q *store.Queries, row store.Image, node string) error {
	if stored, err := allArchived(ctx, q, filesOfImage(row)); err != nil {
		return err
	} else if !stored {
		return ErrNoBackup
	}
	return q.GiveImageToNode(ctx, store.GiveImageToNodeParams{Org: row.Org, Name: row.Name, Node: node})
}
