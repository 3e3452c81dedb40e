package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

const (
	maxVolumeNameBytes   = 128
	volumeNameCharacters = nameCharacters + "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"
)

// Volume is a disk that outlives machines.
type Volume struct {
	ID, Name string
	// UsedBytes is its space in the pool, with the blocks that it shares with clones.
	SizeBytes, UsedBytes int64
	// VMOnly says that a VM has had it writable, so that the host must not mount it.
	VMOnly bool
	// ClonedFrom is the name that the source of a fork's clone had.
	ClonedFrom string
	Created    time.Time
	// Users are the machines that hold it, in order of name.
	Users []VolumeUser
}

// VolumeUser is a machine's hold on a volume.
type VolumeUser struct {
	Machine string
	Attachment
}

// volumeGuard orders what machines do to volumes. The locks themselves are the
// machines' records, so they last through a sleep and through the server's death.
type volumeGuard struct {
	// mu is held from a look at the names or the locks until the change that relies on
	// it. It comes after a machine's turn, and before the manager's mu.
	mu      sync.Mutex
	replays singleflight.Group
	helpers volumeHelpers
}

func checkVolumeName(name string) error {
	if name == "" || len(name) > maxVolumeNameBytes || strings.Trim(name, volumeNameCharacters) != "" {
		return fault.New(fault.Invalid, "%.80q is not a valid name for a volume: use 1 to %d letters, digits, hyphens and underscores", name, maxVolumeNameBytes)
	}
	return nil
}

// CreateVolume makes an empty volume. A size of zero stands for the default.
func (mg *Manager) CreateVolume(ctx context.Context, ref Ref, sizeBytes int64) (Volume, error) {
	ctx = context.WithoutCancel(ctx)
	row := store.Volume{
		ID: newID(), Org: ref.Org, Node: mg.node(), Name: ref.Name,
		SizeBytes: cmp.Or(sizeBytes, DefaultDisk), CreatedAt: time.Now().UnixMilli(),
	}
	if err := cmp.Or(checkVolumeName(ref.Name), checkRange("a volume's size", row.SizeBytes, minDisk, maxDisk, showBytes)); err != nil {
		return Volume{}, err
	}
	if err := mg.needSpace(ctx, "make a volume", lowSpace); err != nil {
		return Volume{}, err
	}
	if err := mg.needDisk(ctx, ref.Org, "make a volume"); err != nil {
		return Volume{}, err
	}
	err := mg.cfg.Pool.NewDisk(ctx, row.ID, row.SizeBytes)
	if err == nil {
		err = mg.recordVolume(ctx, row)
	}
	if err != nil {
		return Volume{}, errors.Join(err, mg.cfg.Pool.Remove(disk.Disks, row.ID))
	}
	mg.volumeJob(row.ID).nudge()
	return mg.volumeOf(row, nil), nil
}

func (mg *Manager) recordVolume(ctx context.Context, row store.Volume) error {
	if err := mg.cfg.Pool.Sync(disk.Disks, row.ID); err != nil {
		return err
	}
	mg.volumes.mu.Lock()
	defer mg.volumes.mu.Unlock()
	err := mg.cfg.Store.Write(ctx, func(q *store.Queries) error { return q.InsertVolume(ctx, store.InsertVolumeParams(row)) })
	if store.IsDuplicate(err) {
		return fault.New(fault.Conflict, "volume %q already exists; choose another name", row.Name)
	}
	return err
}

func (mg *Manager) findVolume(ctx context.Context, ref Ref) (store.Volume, error) {
	row, err := mg.cfg.Store.Read.GetVolume(ctx, store.GetVolumeParams{Org: ref.Org, Name: ref.Name})
	if errors.Is(err, store.ErrNotFound) || err == nil && ref.ID != "" && ref.ID != row.ID {
		err = fault.New(fault.NotFound, "there is no volume %.80q; run: roost volume list", ref.Name)
	}
	return row, err
}

func (mg *Manager) volumeOf(row store.Volume, users []VolumeUser) Volume {
	return Volume{
		ID: row.ID, Name: row.Name, SizeBytes: row.SizeBytes, UsedBytes: mg.cfg.Pool.Allocated(row.ID),
		VMOnly: row.VMWritten, ClonedFrom: row.ClonedFrom, Created: store.TimeOf(row.CreatedAt), Users: users,
	}
}

// volumeUsers returns the machines' holds, by the volume's id.
func (mg *Manager) volumeUsers() map[string][]VolumeUser {
	machines := keysOf(&mg.census, &mg.census.withVolumes)
	slices.SortFunc(machines, func(a, b *machine) int { return cmp.Compare(a.ref.Name, b.ref.Name) })
	users := map[string][]VolumeUser{}
	for _, m := range machines {
		row := m.record()
		for _, a := range attachmentsOf(row) {
			users[a.ID] = append(users[a.ID], VolumeUser{Machine: row.Name, Attachment: a})
		}
	}
	return users
}

// Volume describes one volume.
func (mg *Manager) Volume(ctx context.Context, ref Ref) (Volume, error) {
	row, err := mg.findVolume(ctx, ref)
	if err != nil {
		return Volume{}, err
	}
	return mg.volumeOf(row, mg.volumeUsers()[row.ID]), nil
}

// VolumeByID describes the volume with an id, and names its organization. It does not look
// up the space used.
func (mg *Manager) VolumeByID(ctx context.Context, id string) (_ Volume, org string, _ error) {
	row, err := mg.findVolumeByID(ctx, id)
	return Volume{ID: row.ID, Name: row.Name, SizeBytes: row.SizeBytes, VMOnly: row.VMWritten, ClonedFrom: row.ClonedFrom, Created: store.TimeOf(row.CreatedAt)}, row.Org, err
}

func (mg *Manager) findVolumeByID(ctx context.Context, id string) (store.Volume, error) {
	row, err := mg.cfg.Store.Read.GetVolumeByID(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		err = fault.New(fault.NotFound, "there is no volume with the id %.80q", id)
	}
	return row, err
}

// Volumes returns an organization's volumes, in order of name.
func (mg *Manager) Volumes(ctx context.Context, org string) ([]Volume, error) {
	rows, err := mg.cfg.Store.Read.ListVolumes(ctx, org)
	users, volumes := mg.volumeUsers(), make([]Volume, len(rows))
	for i, row := range rows {
		volumes[i] = mg.volumeOf(row, users[row.ID])
	}
	return volumes, err
}

// DeleteVolume deletes a volume that no machine holds.
func (mg *Manager) DeleteVolume(ctx context.Context, ref Ref) error {
	ctx = context.WithoutCancel(ctx)
	row, copyID, err := mg.forgetVolume(ctx, ref)
	if err != nil {
		return err
	}
	_ = mg.evictHelpers(row.ID, true) // fails only at the server's end, which ends them too
	if err := mg.dropVolume(row.ID, copyID); err != nil {
		mg.cfg.Log.Error("cannot clean up", "volume", row.Name, "error", err)
	}
	return nil
}

// forgetVolume also returns the id of the copy for the volume's last backup.
func (mg *Manager) forgetVolume(ctx context.Context, ref Ref) (_ store.Volume, copyID string, _ error) {
	mg.volumes.mu.Lock()
	defer mg.volumes.mu.Unlock()
	row, err := mg.findVolume(ctx, ref)
	if err == nil {
		err = mg.checkHere(ctx, row)
	}
	if err != nil {
		return row, "", err
	}
	if users := mg.volumeUsers()[row.ID]; len(users) > 0 {
		return row, "", fault.New(fault.Conflict, "volume %q is in use by %q, so it cannot be deleted; %s", row.Name, users[0].Machine, howToFree(users))
	}
	err = mg.cfg.Store.Write(ctx, func(q *store.Queries) error {
		last, err := q.GetVolumeBackup(ctx, row.ID)
		copyID = last.Disk
		return errors.Join(unlessNotFound(err), q.DeleteVolume(ctx, row.ID))
	})
	return row, copyID, err
}

// howToFree says how the first of a volume's users can be made to let go of it.
func howToFree(users []VolumeUser) string {
	u := users[0]
	stays := slices.ContainsFunc(users, func(other VolumeUser) bool { return other.Machine == u.Machine && other.Pending != PendingDetach })
	if !stays {
		return "that machine lets go of it at its next stop; run: roost restart " + u.Machine
	}
	if !slices.ContainsFunc(users, func(other VolumeUser) bool { return other.Machine == u.Machine && other.Pending != PendingAttach }) {
		return "run: roost volume detach " + u.Machine + " " + u.Volume
	}
	return "run: roost volume detach " + u.Machine + " " + u.Volume + " --restart"
}
