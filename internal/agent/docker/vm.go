package docker

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/overlay"
)

// DiskDir holds the daemon's files on a VM's disk, beside the root's upper layer.
const DiskDir = "/docker"

// VM is Linux, which Docker knows how to use.
type VM struct{}

func (vm VM) ready(s setUp) (defaults, error) {
	// The daemon loads some modules itself, and the image need have no modprobe.
	if modprobe, err := vminit.ModprobePath(); err == nil && s.findProgram("modprobe") == "" {
		if err := os.Symlink(modprobe, s.bin+"/modprobe"); err != nil {
			return defaults{}, err
		}
	}
	return defaults{}, vm.showData(s)
}

// showData mounts a directory of the disk, since overlay2 cannot work on the root,
// which is an overlay itself. It covers neither a mount nor another daemon's files.
func (VM) showData(s setUp) error {
	if s.settings.dataDir() != dataDir {
		return nil
	}
	var fs unix.Statfs_t
	if err := errors.Join(os.MkdirAll(dataDir, 0o710), unix.Statfs(dataDir, &fs)); err != nil || fs.Type != unix.OVERLAYFS_SUPER_MAGIC {
		return err
	}
	return withDisk(func(disk string) error {
		if _, err := os.Stat(disk + DiskDir); err != nil {
			if files, err := os.ReadDir(dataDir); err != nil || len(files) > 0 {
				return err
			}
			if err := os.Mkdir(disk+DiskDir, 0o710); err != nil {
				return err
			}
		}
		return os.NewSyscallError("mount "+dataDir, unix.Mount(disk+DiskDir, dataDir, "", unix.MS_BIND, ""))
	})
}

// withDisk mounts the machine's disk a second time, for as long as f takes.
func withDisk(f func(dir string) error) error {
	device, err := vminit.Device(vminit.DiskSerial)
	if err != nil {
		return err
	}
	const dir = privateDir + "-disk" // not within, since that is emptied
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := unix.Mount(device, dir, "ext4", unix.MS_NOATIME, overlay.DiskOptions); err != nil {
		return fmt.Errorf("mount the disk: %w", err)
	}
	return errors.Join(f(dir), unix.Unmount(dir, unix.MNT_DETACH))
}
