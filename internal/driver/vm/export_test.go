package vm

import (
	"context"
	"time"

	"github.com/roostvm/roost/internal/driver"
)

// Status returns QEMU's word for the state of the guest.
func Status(ctx context.Context, vm driver.Instance) (string, error) {
	m, err := vm.(*instance).monitor(ctx)
	if err != nil {
		return "", err
	}
	defer m.close()
	var state runState
	err = m.run("query-status", nil, &state)
	return state.Status, err
}

// ProbeEmulated is ProbeKVM for a host without KVM.
func ProbeEmulated(ctx context.Context, bundle string, timeout time.Duration) error {
	return New(Config{Accel: TCG}).probe(ctx, bundle, timeout)
}

// SaveMemory is tested from outside the package, where a pool is at hand.
var SaveMemory = saveMemory
