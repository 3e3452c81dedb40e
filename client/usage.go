package client

import (
	"context"
	"net/http"
)

// Usage says where a server's space is. Images' bases and programs are on the
// host's filesystem, and all else is in the pool. For all but the server's operator,
// Host, Pool, CacheBytes, BackupBytes and ProgramBytes are zero, and DataBytes is the sum of what
// is listed.
type Usage struct {
	Host Capacity `json:"host"`
	Pool Capacity `json:"pool"`
	// PoolGrows is set if the pool is a file, which takes more of the host as it fills.
	PoolGrows bool `json:"pool_grows"`
	// DataBytes is all that the pool holds, with each block counted once.
	DataBytes int64 `json:"data_bytes"`
	// CacheBytes is the part of it that makes creating a VM quick.
	CacheBytes int64 `json:"cache_bytes"`
	// BackupBytes is the part that is kept only to make the next backups quick.
	BackupBytes int64 `json:"backup_bytes,omitzero"`
	// ProgramBytes is the agents, runtimes and kernels.
	ProgramBytes int64          `json:"program_bytes"`
	Images       []ImageUsage   `json:"images"`
	Machines     []MachineUsage `json:"machines"`
	Volumes      []VolumeUsage  `json:"volumes"`
	// UnreachableNodes are those of a cluster whose space is left out. The rest is added up.
	UnreachableNodes []string `json:"unreachable_nodes,omitempty"`
}

// Capacity is the size of a filesystem, and what can yet be written to it.
type Capacity struct {
	Bytes     int64 `json:"bytes"`
	FreeBytes int64 `json:"free_bytes"`
}

// Space is what something takes that may share blocks with others.
type Space struct {
	// Bytes is all that it refers to.
	Bytes int64 `json:"bytes"`
	// OwnBytes is what deleting it would free.
	OwnBytes int64 `json:"own_bytes"`
}

// ImageUsage is the space of an image.
type ImageUsage struct {
	Name string `json:"name"`
	// Replaced marks a base that the name no longer stands for, which machines still use.
	Replaced  bool  `json:"replaced,omitempty"`
	BaseBytes int64 `json:"base_bytes"`
	// TemplateBytes is the disk and the memory that were saved from a machine.
	TemplateBytes int64 `json:"template_bytes"`
	Space
}

// MachineUsage is the space of a machine, without its image's base.
type MachineUsage struct {
	Name      string `json:"name"`
	State     State  `json:"state"`
	DiskBytes int64  `json:"disk_bytes"`
	// CheckpointBytes is what the checkpoints' disks add to that.
	CheckpointBytes int64 `json:"checkpoint_bytes"`
	// SnapshotBytes is saved memory, the checkpoints' too.
	SnapshotBytes int64 `json:"snapshot_bytes"`
	Space
	Checkpoints []CheckpointUsage `json:"checkpoints"`
}

// CheckpointUsage is the space of a checkpoint's disk and memory.
type CheckpointUsage struct {
	ID string `json:"id"`
	Space
}

// VolumeUsage is the space of a volume.
type VolumeUsage struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
	Space
}

// Usage measures the server's space. It wakes no machine.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	return fetch[Usage](ctx, c, request{method: http.MethodGet, path: "/v1/usage"})
}
