package vm

import (
	"context"
	"errors"

	"github.com/roostvm/roost/internal/agent/vminit"
)

// GrowDisk implements driver.DiskDevice.
func (vm *instance) GrowDisk(ctx context.Context, size int64) error {
	m, err := vm.monitor(ctx)
	if err != nil {
		return err
	}
	defer m.close()
	return m.run("block_resize", struct {
		Node string `json:"node-name"`
		Size int64  `json:"size"`
	}{vminit.DiskSerial, size}, nil)
}

// DiskWritten implements driver.DiskDevice.
func (vm *instance) DiskWritten(ctx context.Context) (int64, error) {
	m, err := vm.monitor(ctx)
	if err != nil {
		return 0, err
	}
	defer m.close()
	var devices []struct {
		Node  string `json:"node-name"`
		Stats struct {
			Written int64 `json:"wr_bytes"`
		}
	}
	if err := m.run("query-blockstats", nil, &devices); err != nil {
		return 0, err
	}
	for _, d := range devices {
		if d.Node == vminit.DiskSerial {
			return d.Stats.Written, nil
		}
	}
	return 0, errors.New("QEMU has no statistics of the disk")
}
