package vm

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/wire"
)

// addVolumes attaches a block device for each volume. QEMU gets no descriptor by
// which it could write to a read-only one.
func (c *command) addVolumes(ctx context.Context, volumes []driver.Volume) error {
	for place, v := range volumes {
		mode, lock, drive, device := os.O_RDWR, unix.LOCK_EX, writableDrive, writableDevice
		if v.ReadOnly {
			mode, lock, drive, device = os.O_RDONLY, unix.LOCK_SH, readOnlyDrive, ""
		}
		file, err := c.open(v.File, mode)
		if err != nil {
			return err
		}
		if err := lockDisk(ctx, file, lock); err != nil {
			return err
		}
		c.addDrive(wire.VolumeSerial(place), file, drive, device)
	}
	return nil
}
