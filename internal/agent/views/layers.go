package views

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/agent/vminit"
	"github.com/roostvm/roost/internal/overlay"
	"github.com/roostvm/roost/internal/treediff"
	"github.com/roostvm/roost/internal/wire"
)

// withLayers calls f with the paths at which the image and the disks are mounted.
// Afterwards each filesystem lasts only for as long as something uses it.
func (l *Lender) withLayers(disks []wire.Disk, f func(image string, disks []string) error) error {
	device, err := vminit.Device(vminit.ImageSerial)
	if err != nil {
		return err
	}
	image, err := mountAside(device, "erofs", unix.MS_RDONLY, "")
	if err != nil {
		return err
	}
	defer removeAside(image)
	paths := make([]string, len(disks))
	for i, disk := range disks {
		if paths[i], err = l.mountDisk(disk); err != nil {
			return err
		}
		defer removeAside(paths[i])
	}
	return f(image, paths)
}

func (l *Lender) mountDisk(disk wire.Disk) (string, error) {
	lent := &readahead{size: disk.Size, read: func(p []byte, offset int64) error { return l.readAt(disk.Key, p, offset) }}
	device, err := attach(newScratchDisk("/", lent.readAt), disk.Size)
	if err != nil {
		return "", err
	}
	defer device.Close()
	return mountAside(device.Name(), "ext4", unix.MS_RDONLY, "")
}

// dirAside makes a directory that only root can reach.
func dirAside() (string, error) {
	private, err := os.MkdirTemp("/dev", ".roost")
	if err != nil {
		return "", err
	}
	target := filepath.Join(private, "mount")
	if err := os.Mkdir(target, 0o700); err != nil {
		removeAside(target)
		return "", err
	}
	return target, nil
}

// mountAside mounts in such a directory.
func mountAside(device, fstype string, flags uintptr, options string) (string, error) {
	target, err := dirAside()
	if err != nil {
		return "", err
	}
	if err := unix.Mount(device, target, fstype, flags|unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOATIME, options); err != nil {
		removeAside(target)
		return "", fmt.Errorf("mount %s: %w", device, err)
	}
	return target, nil
}

// removeAside undoes as much as mountAside did.
func removeAside(target string) {
	_, _, _ = unix.Unmount(target, unix.MNT_DETACH), os.Remove(target), os.Remove(filepath.Dir(target))
}

// Diff compares two lent disks on the guest's image.
func (l *Lender) Diff(diff wire.Diff, emit func(treediff.Change) error) error {
	return l.withLayers([]wire.Disk{diff.From, diff.To}, func(image string, disks []string) error {
		var roots []*os.File
		for _, path := range []string{image, filepath.Join(disks[0], overlay.UpperDir), filepath.Join(disks[1], overlay.UpperDir)} {
			root, err := os.Open(path)
			if err != nil {
				return err
			}
			defer root.Close()
			roots = append(roots, root)
		}
		options := treediff.Options{Under: string(diff.Under), Settled: diff.Settled}
		return treediff.Compare(context.Background(), treediff.Layers{Base: roots[0], From: roots[1], To: roots[2]}, options, emit)
	})
}

// WithRoot calls f with the paths of a lent disk over the guest's image, and of the disk alone.
func (l *Lender) WithRoot(disk wire.Disk, f func(root, disk string) error) error {
	return l.withLayers([]wire.Disk{disk}, func(image string, disks []string) error {
		root, err := dirAside()
		if err != nil {
			return err
		}
		defer removeAside(root)
		if err := overlay.MountToRead(image, disks[0], root); err != nil {
			return err
		}
		return f(root, disks[0])
	})
}
