package vm

import (
	"context"
	"os"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/filelock"
	"github.com/roostvm/roost/internal/wire"
)

// addVolumes attaches a block device for each volume. QEMU gets no descriptor by
// which it could write to a read-only one.
func (c *command) addVolumes(ctx context.Context, volumes []driver.Volume) error {
	for place, v := range volumes {
		mode, lock, drive, device := os.O_RDWR, filelock.Exclusive, writableDrive, writableDevice
		if v.ReadOnly {
			mode, lock, drive, device = os.O_RDONLY, filelock.Shared, readOnlyDrive, ""
		}
		file, err := c.open(v.File, mode)
		if err != nil {
			return err
		}
		if err := filelock.Await(ctx, file, lock, lockTimeout); err != nil {
			return err
		}
		c.addDrive(wire.VolumeSerial(place), file, drive, device)
	}
	return nil
}
