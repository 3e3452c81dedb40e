package vm

import (
	"context"
	"errors"
	"net"
	"path/filepath"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// instance is one QEMU. It keeps no note of whether the guest runs, since QEMU
// stops it unasked when the host is full.
type instance struct {
	spec     driver.Spec
	proc     *process.Process
	platform platform
}

func (vm *instance) Connect(ctx context.Context) (net.Conn, error) {
	return dial(ctx, filepath.Join(vm.spec.RunDir, linkSocket))
}

// Pause returns once QEMU has finished and flushed the guest's pending writes.
func (vm *instance) Pause(ctx context.Context) error { return vm.run(ctx, "stop") }

func (vm *instance) Resume(ctx context.Context) error { return vm.run(ctx, "cont") }

func (vm *instance) Kill(ctx context.Context) error {
	// The group comes first, since a frozen process would ignore the signal.
	return errors.Join(vm.spec.Cgroup.Kill(ctx), vm.proc.Kill(ctx), vm.Close())
}

func (vm *instance) Close() error { return vm.proc.Close() }

func (vm *instance) PID() int { return vm.proc.PID() }

func (vm *instance) Done() <-chan struct{} { return vm.proc.Done() }

func (vm *instance) monitor(ctx context.Context) (*monitor, error) {
	return openMonitor(ctx, filepath.Join(vm.spec.RunDir, monitorSocket))
}

func (vm *instance) run(ctx context.Context, command string) error {
	m, err := vm.monitor(ctx)
	if err != nil {
		return err
	}
	defer m.close()
	return m.run(command, nil, nil)
}
