package vm

import (
	"context"

	"github.com/roostvm/roost/internal/agent/vminit"
)

// GrowDisk implements driver.DiskGrower.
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
