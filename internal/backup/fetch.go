package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/docker/go-units"

	"github.com/roostvm/roost/internal/archive"
	"github.com/roostvm/roost/internal/blob"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/machine"
	"github.com/roostvm/roost/internal/store"
)

// spareBytes is left free, for the machines to run in.
const spareBytes = 2 << 30

// fetcher brings all of a recovered database's files to a host on which no server runs.
type fetcher struct {
	source
	archive *archive.Archive
	pool    *disk.Pool
	// forgetDamaged has a damaged file count as one that was never backed up.
	forgetDamaged bool

	// disks are those that the host has by now.
	disks  map[string]archive.Base
	damage []Damage
}

// lineage puts disks in an order in which each can share the blocks of one before it.
type lineage struct {
	rank map[string]int
	base map[string]string
}

func lineageOf(ctx context.Context, q *store.Queries) (lineage, error) {
	l := lineage{rank: map[string]int{}, base: map[string]string{}}
	machines, err := q.MachinesOnNode(ctx, store.LocalNode)
	if err != nil {
		return l, err
	}
	slices.SortFunc(machines, func(a, b store.Machine) int { return cmp.Compare(a.CreatedAt, b.CreatedAt) })
	copies := map[string]string{}
	for _, m := range machines {
		// Without any of these, more is fetched.
		last, _ := q.GetMachineBackup(ctx, m.ID)
		checkpoints, _ := q.ListCheckpoints(ctx, m.ID)
		template, _ := q.GetImage(ctx, store.GetImageParams{Org: m.Org, Name: m.Image})
		disks := []string{cmp.Or(copies[m.ParentID], template.Disk), last.Disk}
		for _, c := range slices.Backward(checkpoints) {
			disks = append(disks, c.Disk)
		}
		for i, id := range disks[1:] {
			l.rank[id], l.base[id] = len(l.rank)+1, disks[i]
		}
		copies[m.ID] = last.Disk
	}
	return l, nil
}

// fetchAll passes over what an earlier attempt has fetched. It goes on after damage.
func (f *fetcher) fetchAll(ctx context.Context, progress io.Writer) error {
	needed, neededErr := machine.Needed(ctx, f.db.Read)
	order, err := lineageOf(ctx, f.db.Read)
	if err := errors.Join(neededErr, err); err != nil {
		return err
	}
	needed = slices.DeleteFunc(needed, func(file machine.Archived) bool { return len(file.Owners) == 0 })
	slices.SortStableFunc(needed, func(a, b machine.Archived) int { return cmp.Compare(order.rank[a.ID], order.rank[b.ID]) })
	f.disks = map[string]archive.Base{}
	for i, file := range needed {
		fmt.Fprintf(progress, "%d of %d: %s, %s\n", i+1, len(needed), file.Owners[0], units.BytesSize(float64(file.Bytes)))
		err := f.fetch(ctx, file.ArchivedFile, f.disks[order.base[file.ID]])
		if damage := damageIn(err); damage != nil {
			f.damage = append(f.damage, Damage{Object: damage.Object, Missing: damage.Missing, Owners: ownersOf(file)})
			err = f.db.Write(ctx, func(q *store.Queries) error {
				if f.forgetDamaged {
					return q.DeleteArchivedFile(ctx, store.DeleteArchivedFileParams{Area: file.Area, ID: file.ID})
				}
				return machine.MarkDamaged(ctx, q, archive.Ref(file.Ref))
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", file.Owners[0], err)
		}
	}
	return nil
}

func (f *fetcher) fetch(ctx context.Context, file store.ArchivedFile, base archive.Base) error {
	area, ref := disk.Area(file.Area), archive.Ref(file.Ref)
	if area != disk.Disks && area != disk.Snapshots {
		return f.fetchBlob(ctx, file)
	}
	path, get := f.pool.Path(area, file.ID), f.archive.GetFile
	if area == disk.Snapshots {
		get = f.archive.GetDir
	}
	if _, err := os.Stat(path); err != nil {
		free, err := f.pool.MakeRoom(ctx, file.Bytes+spareBytes)
		if err := cmp.Or(err, checkRoom(free, file.Bytes+spareBytes)); err != nil {
			return err
		}
		if _, err := get(ctx, ref, path, base); err != nil {
			return err
		}
	}
	if area == disk.Disks {
		f.disks[file.ID] = archive.Base{Path: path, Ref: ref}
	}
	return nil
}

func checkRoom(free, wanted int64) error {
	if free >= wanted {
		return nil
	}
	return fault.New(fault.NoSpace, "this needs %s free and the host has %s; make room and repeat this, or add --lazy to fetch machines as they are used",
		units.BytesSize(float64(wanted)), units.BytesSize(float64(max(free, 0))))
}

func (f *fetcher) fetchBlob(ctx context.Context, file store.ArchivedFile) error {
	blobs := blob.Open(f.data.Blobs())
	if _, err := os.Stat(blobs.Path(blob.Digest(file.ID))); err == nil {
		return nil
	}
	if err := os.MkdirAll(blobs.WorkDir(), 0o700); err != nil {
		return err
	}
	room, err := f.pool.RoomIn(blobs.WorkDir(), spareBytes)
	if err := cmp.Or(err, checkRoom(room, file.Bytes)); err != nil {
		return err
	}
	path := filepath.Join(blobs.WorkDir(), "recovered")
	defer os.Remove(path)
	if _, err := f.archive.GetFile(ctx, archive.Ref(file.Ref), path, archive.Base{}); err != nil {
		return err
	}
	sealed, err := blob.Seal(path)
	if err != nil {
		return err
	} else if string(sealed.Digest) != file.ID {
		return fmt.Errorf("the bucket gave the blob %s in place of %s", sealed.Digest, file.ID)
	}
	return blobs.Move(sealed)
}

// takeBack gives each rewound machine and volume its disk. One whose copy is damaged stays offloaded.
func (f *fetcher) takeBack(ctx context.Context) error {
	return machine.TakeBackAll(ctx, f.db, f.pool, func(copyID string) bool { return f.disks[copyID].Ref != "" })
}
