package wire

import "time"

// The calls about the files in a volume. Each takes a VolumePath or a VolumeChange, acts as
// root, and reaches nothing outside the volume.
const (
	// OpOpenVolume has a helper make its one volume ready for the others.
	OpOpenVolume    Op = "open-volume"
	OpVolumeStat    Op = "volume-stat"
	OpVolumeList    Op = "volume-list"
	OpVolumeRead    Op = "volume-read"
	OpVolumeWrite   Op = "volume-write"
	OpVolumeMakeDir Op = "volume-make-dir"
	OpVolumeUpdate  Op = "volume-update"
	OpVolumeRemove  Op = "volume-remove"
)

// TypeOther is the type of a VolumeEntry that is a device, a socket or a FIFO.
const TypeOther = "other"

// VolumePath names a file in the volume at a place.
type VolumePath struct {
	Place int `json:"place"`
	// Path starts at the volume's top, with or without a slash.
	Path string `json:"path"`
	// Depth is how many levels a listing has. Zero means one.
	Depth int `json:"depth,omitzero"`
}

// VolumeAttributes are those to set. Where one is nil, a file keeps what it has, and a
// new one takes after its directory.
type VolumeAttributes struct {
	UID  *uint32 `json:"uid,omitzero"`
	GID  *uint32 `json:"gid,omitzero"`
	Mode *uint32 `json:"mode,omitzero"`
}

// VolumeChange describes a file to write, a directory to make, or new attributes.
type VolumeChange struct {
	VolumePath
	VolumeAttributes
	// Force makes the missing directories, replaces a file, and takes a directory that exists.
	Force bool `json:"force,omitzero"`
}

// VolumeEntry describes a file, and a link as itself. Its Path starts at the volume's top.
type VolumeEntry struct {
	Entry
	UID        uint32    `json:"uid"`
	GID        uint32    `json:"gid"`
	AccessTime time.Time `json:"access_time"`
	ChangeTime time.Time `json:"change_time"`
	Target     string    `json:"target,omitzero"`
}
