//go:build linux

package vminit

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

// Directories in the initramfs.
const (
	imageDir = "/image"
	diskDir  = "/disk"
	rootDir  = "/newroot"
	// skeletonDir is the overlay's lowest layer. It supplies the mount points
	// that an image lacks, so that booting needs no room on the disk.
	skeletonDir = "/skeleton"
)

type mount struct {
	source, target, fstype string
	flags                  uintptr
	options                string
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

// kernelMounts are made in the initramfs and move to the new root.
var kernelMounts = []mount{
	{"proc", "/proc", "proc", inert, ""},
	{"sysfs", "/sys", "sysfs", inert, ""},
	{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=0755"},
}

func mountAll(mounts []mount) error {
	for _, m := range mounts {
		if err := os.MkdirAll(m.target, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(m.source, m.target, m.fstype, m.flags, m.options); err != nil {
			return fmt.Errorf("mount %s (%s) on %s: %w", m.source, m.fstype, m.target, err)
		}
	}
	return nil
}

func mountRoot(disks map[string]string, modulesDir string) error {
	// An image may have /lib as a directory or as a link to /usr/lib.
	for _, dir := range []string{"/proc", "/sys", "/dev", "/run", modulesDir, "/usr" + modulesDir} {
		if err := os.MkdirAll(skeletonDir+dir, 0o755); err != nil {
			return err
		}
	}
	err := mountAll([]mount{
		{disks[ImageSerial], imageDir, "erofs", unix.MS_RDONLY, ""},
		{disks[DiskSerial], diskDir, "ext4", unix.MS_NOATIME, overlay.DiskOptions},
	})
	if err != nil {
		return err
	}
	return overlay.Mount(imageDir+":"+skeletonDir, diskDir, rootDir, 0)
}

// switchRoot moves the overlay onto the initramfs, which cannot be unmounted.
// A bare chroot would leave the guest unable to use pivot_root and user
// namespaces. The kernel's own threads share PID 1's root, and follow.
func switchRoot() error {
	for _, m := range kernelMounts {
		if err := unix.Mount(m.target, rootDir+m.target, "", unix.MS_MOVE, ""); err != nil {
			return fmt.Errorf("move %s: %w", m.target, err)
		}
	}
	if err := os.Chdir(rootDir); err != nil {
		return err
	}
	if err := unix.Mount(".", "/", "", unix.MS_MOVE, ""); err != nil {
		return fmt.Errorf("move the root: %w", err)
	}
	if err := unix.Chroot("."); err != nil {
		return fmt.Errorf("enter the root: %w", err)
	}
	return os.Chdir("/")
}

// populateDev adds what udev would add to the kernel's device nodes.
func populateDev() error {
	for name, target := range map[string]string{
		"/dev/fd":     "/proc/self/fd",
		"/dev/stdin":  "/proc/self/fd/0",
		"/dev/stdout": "/proc/self/fd/1",
		"/dev/stderr": "/proc/self/fd/2",
	} {
		if err := os.Symlink(target, name); err != nil {
			return err
		}
	}
	if err := os.Chmod("/dev/fuse", 0o666); err != nil {
		return err
	}
	return mountAll([]mount{
		{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "gid=5,mode=0620,ptmxmode=0666"},
		{"shm", "/dev/shm", "tmpfs", unix.MS_NOSUID | unix.MS_NODEV, "mode=1777"},
	})
}
