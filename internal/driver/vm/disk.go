package vm

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/agent/vminit"
)

// GrowDisk implements driver.DiskDevice.
func (vm *instance) GrowDisk(ctx context.Context, size int64) error {
	return vm.run(ctx, "block_resize", struct {
		Node string `json:"node-name"`
		Size int64  `json:"size"`
	}{vminit.DiskSerial, size}, nil)
}

// DiskWritten implements driver.DiskDevice.
func (vm *instance) DiskWritten(ctx context.Context) (int64, error) {
	var devices []struct {
		Node  string `json:"node-name"`
		Stats struct {
			Written int64 `json:"wr_bytes"`
		}
	}
	if err := vm.run(ctx, "query-blockstats", nil, &devices); err != nil {
		return 0, err
	}
	for _, d := range devices {
		if d.Node == vminit.DiskSerial {
			return d.Stats.Written, nil
		}
	}
	return 0, errors.New("QEMU has no statistics of the disk")
}
