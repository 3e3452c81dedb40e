//go:build linux

package vminit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/overlay"
)

// GrowDisk extends the machine's filesystem, once its device has reached size.
func GrowDisk(size int64) error {
	disks, err := findDisks()
	if err != nil {
		return err
	}
	if err := awaitSize(disks[DiskSerial], size); err != nil {
		return err
	}
	root, err := openMounted(disks[DiskSerial])
	if err != nil {
		return fmt.Errorf("reach the disk: %w", err)
	}
	defer unix.Close(root)
	return overlay.Grow(root, size)
}

func awaitSize(device string, size int64) error {
	file, err := os.Open(device)
	if err != nil {
		return err
	}
	defer file.Close()
	for range 1000 {
		if have, err := file.Seek(0, io.SeekEnd); err != nil || have >= size {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
	return errors.New("the disk's device has not grown")
}

// openMounted opens the top of a filesystem whose mount lies under the root, by
// mounting it a second time and nowhere.
func openMounted(device string) (int, error) {
	config, err := unix.Fsopen("ext4", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(config)
	if err := errors.Join(unix.FsconfigSetString(config, "source", device), unix.FsconfigCreate(config)); err != nil {
		return 0, err
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(mount)
	return unix.Openat(mount, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}
