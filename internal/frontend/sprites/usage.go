package sprites

import (
	"net/http"

	"github.com/roostvm/roost/internal/jsonapi"
	"github.com/roostvm/roost/internal/machine"
)

type usage struct {
	Host         capacity       `json:"host"`
	Pool         capacity       `json:"pool"`
	PoolGrows    bool           `json:"pool_grows"`
	DataBytes    int64          `json:"data_bytes"`
	CacheBytes   int64          `json:"cache_bytes"`
	BackupBytes  int64          `json:"backup_bytes,omitzero"`
	ProgramBytes int64          `json:"program_bytes"`
	Images       []imageUsage   `json:"images"`
	Machines     []machineUsage `json:"machines"`
	Volumes      []volumeUsage  `json:"volumes"`

	UnreachableNodes []string `json:"unreachable_nodes,omitempty"`
}

type capacity struct {
	Bytes     int64 `json:"bytes"`
	FreeBytes int64 `json:"free_bytes"`
}

type spaceShare struct {
	Bytes    int64 `json:"bytes"`
	OwnBytes int64 `json:"own_bytes"`
}

type imageUsage struct {
	Name          string `json:"name"`
	Replaced      bool   `json:"replaced,omitempty"`
	BaseBytes     int64  `json:"base_bytes"`
	TemplateBytes int64  `json:"template_bytes"`
	spaceShare
}

type machineUsage struct {
	Name            string        `json:"name"`
	State           machine.State `json:"state"`
	DiskBytes       int64         `json:"disk_bytes"`
	CheckpointBytes int64         `json:"checkpoint_bytes"`
	SnapshotBytes   int64         `json:"snapshot_bytes"`
	spaceShare
	Checkpoints []checkpointUsage `json:"checkpoints"`
}

type checkpointUsage struct {
	ID string `json:"id"`
	spaceShare
}

type volumeUsage struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
	spaceShare
}

func toMachineUsage(m machine.Footprint) machineUsage {
	checkpoints := jsonapi.Convert(m.Checkpoints, func(c machine.CheckpointUsage) checkpointUsage { return checkpointUsage{c.ID, spaceShare(c.Share)} })
	return machineUsage{m.Name, m.State, m.DiskBytes, m.CheckpointBytes, m.SnapshotBytes, spaceShare(m.Share), checkpoints}
}

func (a *api) getUsage(w http.ResponseWriter, r request) error {
	u, err := a.Machines.Usage(r.Context(), r.principal.Org)
	if err != nil {
		return err
	}
	unreachable, err := a.Router.AddUsage(r.Context(), r.principal.Org, &u)
	if err != nil {
		return err
	}
	u = a.Guard.Space(r.Context(), r.principal, u)
	jsonapi.Write(w, http.StatusOK, usage{
		Host: capacity(u.Host), Pool: capacity(u.Pool), PoolGrows: u.PoolGrows, UnreachableNodes: unreachable,
		DataBytes: u.DataBytes, CacheBytes: u.CacheBytes, BackupBytes: u.BackupBytes, ProgramBytes: u.ProgramBytes,
		Images: jsonapi.Convert(u.Images, func(i machine.ImageUsage) imageUsage {
			return imageUsage{i.Name, i.Replaced, i.BaseBytes, i.TemplateBytes, spaceShare(i.Share)}
		}),
		Machines: jsonapi.Convert(u.Machines, toMachineUsage),
		Volumes:  jsonapi.Convert(u.Volumes, func(v machine.VolumeUsage) volumeUsage { return volumeUsage{v.Name, v.SizeBytes, spaceShare(v.Share)} }),
	})
	return nil
}
