package gvisor

import (
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/wire"
)

// addVolumes mounts the volumes in the shared directory, which is the host's own.
// The agent takes them from there to their paths.
func addVolumes(bundle *specs.Spec, spec driver.Spec) error {
	if len(spec.Volumes) == 0 {
		return nil
	}
	for place, v := range spec.Volumes {
		target, mode := wire.VolumeSource(place), "rw"
		if v.ReadOnly {
			mode = "ro"
		}
		if err := os.Mkdir(filepath.Join(spec.SharedDir(), filepath.Base(target)), 0o700); err != nil {
			return err
		}
		bundle.Mounts = append(bundle.Mounts, specs.Mount{Destination: target, Type: "bind", Source: v.Root, Options: []string{"bind", mode}})
	}
	// Nobody else changes a volume, so gVisor may cache it as it does the root. The
	// annotation that would say so for one mount also keeps its writes from the disk.
	// So a flag says it for all, and the shared directory is the exception.
	bundle.Annotations = map[string]string{
		"dev.gvisor.spec.mount.link.source": spec.SharedDir(),
		"dev.gvisor.spec.mount.link.type":   "bind",
		"dev.gvisor.spec.mount.link.share":  "shared",
	}
	return nil
}

// volumeFlags go with the annotations of addVolumes.
func volumeFlags(spec driver.Spec) []string {
	if len(spec.Volumes) == 0 {
		return nil
	}
	return []string{"--file-access-mounts=exclusive"}
}
