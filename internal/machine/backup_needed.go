package machine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

// The kinds of Owner.
const (
	OwnerMachine    = "machine"
	OwnerCheckpoint = "checkpoint"
	OwnerVolume     = "volume"
	OwnerImage      = "image"
)

// Owner is something that needs a file in the bucket.
type Owner struct {
	Kind string
	// Name is the machine's, for a checkpoint too.
	Org, Name, Checkpoint string
	Node                  string
}

func (o Owner) String() string {
	if o.Kind == OwnerCheckpoint {
		return fmt.Sprintf("the checkpoint %s of %s/%s", o.Checkpoint, o.Org, o.Name)
	}
	return fmt.Sprintf("the %s %s/%s", o.Kind, o.Org, o.Name)
}

// Archived is a file that the bucket must keep.
type Archived struct {
	store.ArchivedFile
	// Owners is empty only for a blob that has fallen out of use since PruneArchived.
	Owners []Owner
}

// Needed returns all that a database needs of the bucket. q must see one instant, as in
// Store.View.
func Needed(ctx context.Context, q *store.Queries) ([]Archived, error) {
	nodes, err := q.NodesWithRecords(ctx)
	if err != nil {
		return nil, err
	}
	owners := map[file][]Owner{}
	for _, node := range nodes {
		err := eachOwner(ctx, q, node, func(o Owner, files []file) {
			o.Node = node
			for _, f := range files {
				owners[f] = append(owners[f], o)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	rows, err := q.ListArchivedFiles(ctx)
	var needed []Archived
	for _, row := range rows {
		// A blob can come into use again, which its record then takes for stored.
		if f := (file{disk.Area(row.Area), row.ID}); len(owners[f]) > 0 || f.area == blobArea {
			needed = append(needed, Archived{row, owners[f]})
		}
	}
	return needed, err
}

func eachOwner(ctx context.Context, q *store.Queries, node string, visit func(Owner, []file)) error {
	machines, machinesErr := q.MachinesOnNode(ctx, node)
	backups, backupsErr := q.MachineBackupsOnNode(ctx, node)
	checkpoints, checkpointsErr := q.CheckpointsOnNode(ctx, node)
	volumes, volumesErr := q.VolumeBackupsOnNode(ctx, node)
	images, imagesErr := q.ImagesOnNode(ctx, node)
	if err := errors.Join(machinesErr, backupsErr, checkpointsErr, volumesErr, imagesErr); err != nil {
		return err
	}
	byID := map[string]Owner{}
	for _, row := range machines {
		byID[row.ID] = Owner{Kind: OwnerMachine, Org: row.Org, Name: row.Name}
		visit(byID[row.ID], append(hibernationOf(row).files(), blobFile(row.ImageDigest)))
	}
	for _, b := range backups {
		visit(byID[b.Machine], []file{diskFile(b.Disk)})
	}
	for _, c := range checkpoints {
		o := byID[c.Machine]
		o.Kind, o.Checkpoint = OwnerCheckpoint, c.ID
		visit(o, captureOf(c).files())
	}
	for _, b := range volumes {
		row, err := q.GetVolumeByID(ctx, b.Volume)
		if err != nil {
			return err
		}
		visit(Owner{Kind: OwnerVolume, Org: row.Org, Name: row.Name}, []file{diskFile(b.Disk)})
	}
	for _, row := range images {
		visit(Owner{Kind: OwnerImage, Org: row.Org, Name: row.Name}, filesOfImage(row))
	}
	return nil
}

// PruneArchived forgets the files that no record names any more.
func PruneArchived(ctx context.Context, q *store.Queries) error {
	return errors.Join(q.PruneArchivedPoolFiles(ctx), q.PruneArchivedBlobs(ctx))
}

// MarkDamaged has whichever node holds the data of a Ref send it again.
func MarkDamaged(ctx context.Context, q *store.Queries, ref archive.Ref) error {
	return q.SetRefDamaged(ctx, store.SetRefDamagedParams{Ref: string(ref), Damaged: true})
}

// OnlyInBucket returns what a single host would lose with its bucket.
func OnlyInBucket(ctx context.Context, q *store.Queries, pool *disk.Pool, blobs *blob.Store) (lost []Owner, _ error) {
	needed, err := Needed(ctx, q)
	if err != nil {
		return nil, err
	}
	// The host may lack a copy and yet have the disk.
	offloaded := map[string]bool{}
	machines, machinesErr := q.MachineBackupsOnNode(ctx, store.LocalNode)
	for _, b := range machines {
		offloaded[b.Disk] = b.Offloaded
	}
	volumes, volumesErr := q.VolumeBackupsOnNode(ctx, store.LocalNode)
	for _, b := range volumes {
		offloaded[b.Disk] = b.Offloaded
	}
	for _, a := range needed {
		absent, isCopy := offloaded[a.ID]
		if !isCopy {
			absent = !exists(file{disk.Area(a.Area), a.ID}.path(pool, blobs))
		}
		for _, o := range a.Owners {
			if absent && !slices.Contains(lost, o) {
				lost = append(lost, o)
			}
		}
	}
	return lost, errors.Join(machinesErr, volumesErr)
}

// ForgetBucket deletes all records of backups.
func ForgetBucket(ctx context.Context, q *store.Queries) error {
	return errors.Join(q.ForgetMachineBackups(ctx), q.ForgetVolumeBackups(ctx), q.ForgetArchivedFiles(ctx))
}
