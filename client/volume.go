package client

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

const volumesPath = "/v1/volumes"

// Volume is a disk that outlives machines. It has one writer or many readers.
type Volume struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes"`
	// UsedBytes is its space on the host, with what it shares with its clones.
	UsedBytes int64 `json:"used_bytes"`
	// VMOnly says that a VM has had it writable, so that only VMs can use it.
	VMOnly bool `json:"vm_only"`
	// ClonedFrom names the volume of which a fork made this one.
	ClonedFrom string       `json:"cloned_from,omitempty"`
	Created    time.Time    `json:"created_at"`
	Users      []VolumeUser `json:"users"`
	// Node is empty unless the server is a cluster. Only machines there can use the volume.
	Node   string `json:"node,omitempty"`
	Region string `json:"region,omitempty"`
}

// VolumeUser is a machine's hold on a volume.
type VolumeUser struct {
	Machine string `json:"machine"`
	Attachment
}

// Mount puts a volume at a path in a machine.
type Mount struct {
	Volume   string `json:"volume"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only"`
}

// Attachment is a mount that a machine has or waits for. Either locks the volume.
type Attachment struct {
	Mount
	// Pending is what the machine's next boot does to it, or empty.
	Pending PendingChange `json:"pending,omitempty"`
}

// PendingChange is what a boot will do to an [Attachment].
type PendingChange string

// The changes that wait for a boot.
const (
	PendingAttach PendingChange = "attach"
	PendingDetach PendingChange = "detach"
)

// VolumeOptions describes a new volume.
type VolumeOptions struct {
	// SizeBytes defaults to 100 GiB. Only what is written takes space.
	SizeBytes int64 `json:"size_bytes,omitempty"`
	// Region and Node say where it goes. Only the operator may name a node.
	Region string `json:"region,omitempty"`
	Node   string `json:"node,omitempty"`
	// Near puts it on the node of this machine.
	Near string `json:"near,omitempty"`
}

func volumePath(name string) string { return volumesPath + "/" + url.PathEscape(name) }

// CreateVolume makes an empty volume.
func (c *Client) CreateVolume(ctx context.Context, name string, options VolumeOptions) (Volume, error) {
	body := struct {
		Name string `json:"name"`
		VolumeOptions
	}{name, options}
	return fetch[Volume](ctx, c, request{method: http.MethodPost, path: volumesPath, json: body})
}

// Volumes returns every volume, in order of name.
func (c *Client) Volumes(ctx context.Context) ([]Volume, error) {
	type answer struct {
		Volumes []Volume `json:"volumes"`
	}
	a, err := fetch[answer](ctx, c, request{method: http.MethodGet, path: volumesPath})
	return a.Volumes, err
}

// Volume describes one volume.
func (c *Client) Volume(ctx context.Context, name string) (Volume, error) {
	return fetch[Volume](ctx, c, request{method: http.MethodGet, path: volumePath(name)})
}

// DeleteVolume deletes a volume with its files. It fails while a machine holds it.
func (c *Client) DeleteVolume(ctx context.Context, name string) error {
	return c.call(ctx, request{method: http.MethodDelete, path: volumePath(name)})
}

// AttachVolume locks a volume at once, and mounts it from the machine's next boot
// on. For one that the machine has, it changes the path and the mode.
func (m *Machine) AttachVolume(ctx context.Context, mount Mount) (MachineInfo, error) {
	body := struct {
		Path     string `json:"path"`
		ReadOnly bool   `json:"read_only"`
	}{mount.Path, mount.ReadOnly}
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodPut, path: m.path("/volumes/" + url.PathEscape(mount.Volume)), json: body})
}

// DetachVolume takes a volume from the machine. If it is mounted, it stays mounted
// and locked until the machine stops.
func (m *Machine) DetachVolume(ctx context.Context, volume string) (MachineInfo, error) {
	return fetch[MachineInfo](ctx, m.client, request{method: http.MethodDelete, path: m.path("/volumes/" + url.PathEscape(volume))})
}
