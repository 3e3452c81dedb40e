// Package overlay says how a machine's disk lies over its image. The host mounts
// it that way under gVisor, and the guest in a VM.
package overlay

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// The overlay's directories on every disk.
const (
	UpperDir = "upper"
	WorkDir  = "work"
)

// DiskOptions mount the disk. discard returns deleted data to the pool, and a
// sparse disk's inode tables already read as zeros.
const DiskOptions = "discard,noinit_itable"

// Mount lays the disk that is mounted at disk over lower, at target.
func Mount(lower, disk, target string, flags uintptr) error {
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	// Every feature that shapes the disk is spelled out, so that a disk does not
	// depend on the defaults of the kernel that wrote it.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,redirect_dir=on,index=off,metacopy=off",
		lower, filepath.Join(disk, UpperDir), filepath.Join(disk, WorkDir))
	defer lendRoom(disk)()
	if err := unix.Mount("overlay", target, "overlay", flags|unix.MS_NOATIME, options); err != nil {
		return fmt.Errorf("mount the overlay: %w", err)
	}
	return nil
}

// MountToRead is Mount for a disk that is mounted read-only. The overlay does not
// need the mounts of its layers to stay in place.
func MountToRead(lower, disk, target string) error {
	options := fmt.Sprintf("lowerdir=%s:%s,redirect_dir=follow,index=off,metacopy=off", filepath.Join(disk, UpperDir), lower)
	if err := unix.Mount("overlay", target, "overlay", unix.MS_RDONLY|unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOATIME, options); err != nil {
		return fmt.Errorf("mount the overlay: %w", err)
	}
	return nil
}

// DeviceOf names the block device that path is on, such as "loop3" or "vdb".
func DeviceOf(path string) (string, error) {
	var st unix.Stat_t
	if err := unix.Stat(path, &st); err != nil {
		return "", err
	}
	device, err := os.Readlink(fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(st.Dev), unix.Minor(st.Dev)))
	return filepath.Base(device), err
}

// lendRoom frees a little of the disk until the returned function is called.
// Mounting an overlay makes files, and on a full disk it fails or ends up
// read-only, so that nobody could delete anything. The blocks are those that
// ext4 holds back for itself, and the inodes are kept by empty files.
//
// Every step may fail without harm to a disk that has room.
func lendRoom(disk string) (takeBack func()) {
	device, _ := DeviceOf(disk)
	setting := "/sys/fs/ext4/" + device + "/reserved_clusters"
	reserved, _ := os.ReadFile(setting)
	_ = os.WriteFile(setting, []byte("0"), 0)
	spareInodes := []string{disk + "/spare0", disk + "/spare1", disk + "/spare2", disk + "/spare3"}
	for _, name := range spareInodes {
		_ = os.Remove(name)
	}
	return func() {
		for _, name := range spareInodes {
			_ = os.WriteFile(name, nil, 0o600)
		}
		_ = os.WriteFile(setting, reserved, 0)
	}
}
