package vm

import (
	"context"
	"path/filepath"
	"time"

	"github.com/roostvm/roost/internal/driver"
)

// Status returns QEMU's word for the state of the guest.
func Status(ctx context.Context, vm driver.Instance) (string, error) {
	var state runState
	err := vm.(*instance).run(ctx, "query-status", nil, &state)
	return state.Status, err
}

// ProbeEmulated is ProbeKVM for a host without KVM.
func ProbeEmulated(ctx context.Context, bundle string, timeout time.Duration) error {
	return New(Config{Accel: TCG}).probe(ctx, bundle, timeout)
}

// RAMAddress returns where QEMU has the guest's memory.
func RAMAddress(vm driver.Instance) (int64, error) {
	r, err := openRAM(vm.PID(), filepath.Join(vm.(*instance).spec.StateDir, memoryFile))
	if err != nil {
		return 0, err
	}
	defer r.close()
	return r.address, nil
}

// Mirror is tested from outside the package, where a pool is at hand.
type Mirror = mirror

// NewMirror saves the mapping that process pid has of the file "memory" in dir.
func NewMirror(pid, tracker int, dir string) *Mirror {
	return &mirror{pid: pid, tracker: tracker, dir: dir}
}

func (m *mirror) Precopy(ctx context.Context) error           { return m.precopy(ctx) }
func (m *mirror) Save(ctx context.Context, dest string) error { return m.save(ctx, dest) }
func (m *mirror) Close() error                                { return m.close() }

func (m *mirror) Shed() bool { return m.shed() }
