package machine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/roostvm/roost/internal/disk"
	"github.com/roostvm/roost/internal/fault"
	"github.com/roostvm/roost/internal/store"
)

// Anywhere is a manager whose Get finds the machines of every node.
type Anywhere struct{ *Manager }

// Get is Locate.
func (a Anywhere) Get(ctx context.Context, ref Ref) (Info, error) { return a.Locate(ctx, ref) }

// Door is that of the machine as it is described.
func (i Info) Door() Door {
	return Door{ID: i.ID, Public: i.URL.Auth == URLPublic, PrivateAccess: i.URL.PrivateAccess, Sandbox: i.Sandbox != nil, labels: encode(i.Labels)}
}

// LocateSandbox finds the record of a sandbox in a cluster. A single host finds none.
func (mg *Manager) LocateSandbox(ctx context.Context, id string) (_ Info, found bool, _ error) {
	if !mg.cfg.Store.Shared() {
		return Info{}, false, nil
	}
	row, err := mg.cfg.Store.Read.LocateSandbox(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return Info{}, false, nil
	} else if err != nil {
		return Info{}, false, err
	}
	info, err := mg.found(ctx, row)
	return info, err == nil, err
}

// SandboxesElsewhere describes the other nodes' sandboxes of an organization, or with "" of all.
func (mg *Manager) SandboxesElsewhere(ctx context.Context, org string) (all []Info, err error) {
	var rows []store.Machine
	switch db := mg.cfg.Store; {
	case !db.Shared():
	case org == "":
		rows, err = db.Read.SandboxesElsewhere(ctx, mg.node())
	default:
		rows, err = db.Read.SandboxesOfOrgElsewhere(ctx, store.SandboxesOfOrgElsewhereParams{Org: org, Node: mg.node()})
	}
	for _, row := range rows {
		all = append(all, infoOf(row))
	}
	return all, err
}

// NodeOfVolume is empty if there is no such volume.
func (mg *Manager) NodeOfVolume(ctx context.Context, ref Ref) (string, error) {
	row, err := mg.findVolume(ctx, ref)
	if fault.KindOf(err) == fault.NotFound {
		return "", nil
	}
	return row.Node, err
}

// VolumesAnywhere is Volumes with the users on other nodes too. In a cluster it also returns
// each volume's node, by its id.
func (mg *Manager) VolumesAnywhere(ctx context.Context, org string) (volumes []Volume, nodes map[string]string, err error) {
	db := mg.cfg.Store
	if !db.Shared() {
		volumes, err = mg.Volumes(ctx, org)
		return volumes, nil, err
	}
	rows, err := db.Read.ListVolumes(ctx, org)
	if err != nil {
		return nil, nil, err
	}
	others, err := db.Read.VolumeUsersElsewhere(ctx, store.VolumeUsersElsewhereParams{Org: org, Node: mg.node()})
	users, nodes := mg.volumeUsers(), map[string]string{}
	for _, row := range others {
		for _, a := range attachmentsOf(row) {
			users[a.ID] = append(users[a.ID], VolumeUser{Machine: row.Name, Attachment: a})
		}
	}
	for _, row := range rows {
		volumes, nodes[row.ID] = append(volumes, mg.volumeOf(row, users[row.ID])), row.Node
	}
	return volumes, nodes, err
}

// Add takes in the space of another node. An image counts once for each node that has it.
func (u *Usage) Add(other Usage) {
	sum := func(a, b disk.Capacity) disk.Capacity {
		return disk.Capacity{Bytes: a.Bytes + b.Bytes, FreeBytes: a.FreeBytes + b.FreeBytes}
	}
	u.Host, u.Pool, u.PoolGrows = sum(u.Host, other.Host), sum(u.Pool, other.Pool), u.PoolGrows || other.PoolGrows
	u.DataBytes += other.DataBytes
	u.CacheBytes += other.CacheBytes
	u.BackupBytes += other.BackupBytes
	u.ProgramBytes += other.ProgramBytes
	u.Machines, u.Volumes = append(u.Machines, other.Machines...), append(u.Volumes, other.Volumes...)
	slices.SortFunc(u.Machines, func(a, b Footprint) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(u.Volumes, func(a, b VolumeUsage) int { return cmp.Compare(a.Name, b.Name) })
	for _, img := range other.Images {
		i := slices.IndexFunc(u.Images, func(have ImageUsage) bool { return have.Name == img.Name && have.Replaced == img.Replaced })
		if i < 0 {
			u.Images = append(u.Images, img)
			continue
		}
		have := &u.Images[i]
		have.BaseBytes += img.BaseBytes
		have.TemplateBytes += img.TemplateBytes
		have.Bytes += img.Bytes
		have.OwnBytes += img.OwnBytes
	}
}
