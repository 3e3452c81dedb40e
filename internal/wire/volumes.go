package wire

import (
	"slices"
	"strconv"
	"strings"
)

// OpReplayVolume has a helper VM replay the journal of its one volume.
const OpReplayVolume Op = "replay-volume"

// CodeVolume is the code of a Prepare that failed because a volume could not be mounted.
const CodeVolume = "VOLUME"

// Volume is one that the guest mounts. Its place in the list says which of the
// driver's it is.
type Volume struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	ReadOnly bool   `json:"read_only,omitzero"`
	// Open lets every user write to a new volume, and not only the machine's own.
	Open bool `json:"open,omitzero"`
}

// VolumeSerial is the serial number of a VM's device for the volume at a place.
func VolumeSerial(place int) string { return "volume" + strconv.Itoa(place) }

// VolumeSource is where a gVisor guest finds the volume at a place.
func VolumeSource(place int) string { return "/.roost/link/" + VolumeSerial(place) }

// FitsVolume reports whether a machine can do without what is at a clean, absolute
// path, so that a volume may cover it.
func FitsVolume(path string) bool {
	top, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return !slices.Contains([]string{"", "proc", "sys", "dev", ".roost", ".sprite"}, top) &&
		!slices.Contains([]string{"/etc", "/run", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"}, path)
}
