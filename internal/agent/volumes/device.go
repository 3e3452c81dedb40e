package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/wire"
)

// deviceAt returns a VM's device for the volume at a place, and "" under gVisor.
func deviceAt(place int) string {
	device, _ := vminit.Device(wire.VolumeSerial(place)) // fails where there are no devices
	return device
}

// aside is a directory that only root can reach, with a volume's filesystem in it.
type aside string

func mountAside(device string, readOnly bool) (aside, error) {
	dir, err := os.MkdirTemp("/dev", ".roost")
	if err != nil {
		return "", err
	}
	a, flags, options := aside(dir), uintptr(unix.MS_NOATIME), overlay.DiskOptions
	if readOnly {
		flags, options = flags|unix.MS_RDONLY, "noload" // the host has seen to the journal
	}
	if err = os.Mkdir(a.top(), 0o700); err == nil {
		err = unix.Mount(device, a.top(), "ext4", flags, options)
	}
	if err != nil {
		a.remove()
		return "", fmt.Errorf("mount its filesystem: %w", err)
	}
	return a, nil
}

func (a aside) top() string { return filepath.Join(string(a), "mount") }

// files returns the directory that machines see. Another machine's root may have
// put a link there.
func (a aside) files() (string, error) {
	dir := filepath.Join(a.top(), overlay.UpperDir)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return "", errors.New("its filesystem is no longer that of a volume")
	}
	return dir, nil
}

// remove leaves the filesystem to the mounts and files that still use it.
func (a aside) remove() {
	_, _, _ = unix.Unmount(a.top(), unix.MNT_DETACH), os.Remove(a.top()), os.Remove(string(a))
}

// Replay mounts and unmounts a helper VM's one volume, which replays its journal.
func Replay() error {
	a, err := mountAside(deviceAt(0), false)
	if err != nil {
		return err
	}
	defer a.remove()
	return unix.Unmount(a.top(), 0)
}
