package machine

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/roostvm/roost/internal/devhost/storetest"
	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/store"
)

// records is a transaction in which a test makes machines and their backups.
type records struct {
	*testing.T
	q        *store.Queries
	from, to string
}

func (r records) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

func (r records) archive(files ...file) {
	for _, f := range files {
		r.must(r.q.PutArchivedFile(r.Context(), store.PutArchivedFileParams{Area: string(f.area), ID: f.id, Ref: "ref of " + f.id}))
	}
}

// backedUp records a machine, and a backup of it as it is.
func (r records) backedUp(row store.Machine) store.Machine {
	row.ID, row.Org, row.Node, row.UID, row.Disk, row.ImageDigest = newID(), store.DefaultOrg, r.from, rand.Int64(), newID(), "base"
	last := store.MachineBackup{
		Machine: row.ID, Disk: copyPrefix + row.Name, Snapshot: row.Snapshot, Version: restingVersion(row), TakenAt: 1000,
		DiskBytes: row.DiskBytes, Head: row.Head, Branch: row.Branch, Position: row.Checkpoints, WakeAt: row.WakeAt,
	}
	r.must(r.q.InsertMachine(r.Context(), store.InsertMachineParams(row)), r.q.PutMachineBackup(r.Context(), store.PutMachineBackupParams(last)))
	r.archive(append(hibernationOf(row).files(), diskFile(last.Disk), blobFile("base"))...)
	return row
}

func (r records) rewind(row store.Machine) (Rewound, store.Machine) {
	r.must(r.q.SaveMachine(r.Context(), row))
	cost, err := RewindMachine(r.Context(), r.q, row.ID, r.to)
	after, readErr := r.q.GetMachine(r.Context(), row.ID)
	last, lastErr := r.q.GetMachineBackup(r.Context(), row.ID)
	r.must(err, readErr, lastErr)
	if after.Node != r.to || after.Disk == row.Disk || after.Run != "" || !last.Offloaded || last.Version != restingVersion(after) {
		r.Errorf("%s became %+v with the backup %+v", row.Name, after, last)
	}
	return cost, after
}

func (r records) testMemory() {
	asleep := store.Machine{Name: "asleep", State: string(Hibernated), Snapshot: "first", Agent: "agent", Runtime: "runsc", LastRunningAt: 1}
	if cost, after := r.rewind(r.backedUp(asleep)); !cost.Current || cost.MemoryLost || after.Snapshot != "first" {
		r.Errorf("a stored hibernation cost %+v", cost)
	}
	asleep.Name, asleep.Snapshot = "again", "second"
	row := r.backedUp(asleep)
	row.Snapshot, row.LastRunningAt = "third", 2
	r.archive(file{disk.Snapshots, "third"})
	if cost, after := r.rewind(row); cost.Current || !cost.MemoryLost || after.State != string(Stopped) || after.Snapshot != "" {
		r.Errorf("later memory is on an earlier disk: %+v", after)
	}
}

func (r records) testHistory() {
	row := r.backedUp(store.Machine{Name: "busy", State: string(Running), Run: "run", DiskBytes: 1 << 30, Checkpoints: 2, Head: "v2", Branch: 1, WakeAt: 5})
	// v2 has been deleted since, and v3 is not in the bucket.
	for _, c := range []store.Checkpoint{{ID: "v1", Position: 1}, {ID: "v3", Position: 3, Parent: "v1"}} {
		c.Machine, c.Disk, c.Branch = row.ID, "disk of "+c.ID, 1
		r.must(insertCheckpoint(r.Context(), c)(r.q))
	}
	r.archive(diskFile("disk of v1"))
	row.Checkpoints, row.Head, row.DiskBytes, row.WakeAt = 3, "v3", 2<<30, 9
	row.Privileges, row.URLAuth, row.Egress = "minimal", URLPrivate, "closed"
	cost, after := r.rewind(row)
	want := row
	want.Node, want.Disk, want.UpdatedAt, want.State, want.Run = r.to, after.Disk, after.UpdatedAt, string(Stopped), ""
	want.Head, want.Branch, want.DiskBytes, want.NextDiskBytes, want.WakeAt = "v1", 2, 1<<30, 2<<30, 5
	if after != want || len(cost.Checkpoints) != 1 || cost.Checkpoints[0].ID != "v3" || cost.Taken.UnixMilli() != 1000 {
		r.Errorf("got  %+v\nwant %+v\nat the cost of %+v", after, want, cost.Checkpoints)
	}
}

func (r records) testNoBackup() {
	ctx := r.Context()
	row := store.Machine{ID: newID(), Org: store.DefaultOrg, Node: r.from, Name: "new", State: string(Running)}
	volume, image := store.Volume{ID: newID(), Org: row.Org, Node: r.from, Name: "data"}, store.Image{Org: row.Org, Node: r.from, Name: "app", Digest: "app"}
	r.must(r.q.InsertMachine(ctx, store.InsertMachineParams(row)), r.q.InsertVolume(ctx, store.InsertVolumeParams(volume)), r.q.InsertImage(ctx, store.InsertImageParams(image)))
	_, machineErr := RewindMachine(ctx, r.q, row.ID, r.to)
	_, volumeErr := RewindVolume(ctx, r.q, volume.ID, r.to)
	for _, err := range []error{machineErr, volumeErr, RewindImage(ctx, r.q, image, r.to)} {
		if !errors.Is(err, ErrNoBackup) {
			r.Errorf("got %v, want that there is no backup", err)
		}
	}
	r.archive(blobFile("app"), diskFile("backup-data"))
	r.must(r.q.PutVolumeBackup(ctx, store.PutVolumeBackupParams{Volume: volume.ID, Disk: "backup-data"}))
	_, volumeErr = RewindVolume(ctx, r.q, volume.ID, r.to)
	r.must(volumeErr, RewindImage(ctx, r.q, image, r.to))
}

// testNeeded goes by what the others have left.
func (r records) testNeeded() {
	ctx := r.Context()
	r.archive(blobFile("unused"))
	r.must(PruneArchived(ctx, r.q), MarkDamaged(ctx, r.q, "ref of first"))
	needed, err := Needed(ctx, r.q)
	all, allErr := r.q.ListArchivedFiles(ctx)
	names, namesErr := r.q.CountNamesOfPoolFile(ctx, "disk of v1")
	r.must(err, allErr, namesErr)
	var got []string
	for _, a := range needed {
		got = append(got, fmt.Sprint(a.ID, ": ", len(a.Owners), " ", a.Owners[0].Kind, " ", a.Damaged))
	}
	slices.Sort(got)
	want := []string{
		"agent: 1 machine false", "app: 1 image false", "backup-again: 1 machine false", "backup-asleep: 1 machine false", "backup-busy: 1 machine false",
		"backup-data: 1 volume false", "base: 3 machine false", "disk of v1: 1 checkpoint false", "first: 1 machine true", "runsc: 1 machine false",
	}
	if !slices.Equal(got, want) || len(all) != len(want) || names != 1 {
		r.Errorf("of %d files, got %q\nwant %q", len(all), got, want)
	}
}

func TestRewindingToBackups(t *testing.T) {
	t.Parallel()
	single, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "roost.db"))
	records{T: t}.must(err)
	defer single.Close()
	a, b := storetest.Pair(t)
	for db, to := range map[*store.Store]string{single: single.Node(), a: b.Node()} {
		records{T: t}.must(db.Write(t.Context(), func(q *store.Queries) error {
			r := records{T: t, q: q, from: db.Node(), to: to}
			r.testMemory()
			r.testHistory()
			r.testNoBackup()
			r.testNeeded()
			return nil
		}))
	}
}
