package vm

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"sync/atomic"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// instance is one QEMU. It keeps no note of whether the guest runs, since QEMU
// stops it unasked when the host is full.
type instance struct {
	spec     driver.Spec
	proc     *process.Process
	platform platform
	mirror   mirror
	kept     atomic.Pointer[monitor] // see converse
}

func newInstance(spec driver.Spec, proc *process.Process) *instance {
	return &instance{spec: spec, proc: proc, mirror: mirror{pid: proc.PID(), dir: spec.StateDir}}
}

func (vm *instance) Connect(ctx context.Context) (net.Conn, error) {
	return dial(ctx, filepath.Join(vm.spec.RunDir, linkSocket))
}

// Pause returns once QEMU has finished and flushed the guest's pending writes.
func (vm *instance) Pause(ctx context.Context) error { return vm.setStopped(ctx, "stop", true) }

func (vm *instance) Resume(ctx context.Context) error { return vm.setStopped(ctx, "cont", false) }

func (vm *instance) Kill(ctx context.Context) error {
	// The group comes first, since a frozen process would ignore the signal.
	return errors.Join(vm.spec.Cgroup.Kill(ctx), vm.proc.Kill(ctx), vm.Close())
}

func (vm *instance) Close() error {
	if m := vm.kept.Swap(nil); m != nil {
		m.close()
	}
	return errors.Join(vm.mirror.close(), vm.proc.Close())
}

func (vm *instance) PID() int { return vm.proc.PID() }

func (vm *instance) Done() <-chan struct{} { return vm.proc.Done() }

func (vm *instance) openMonitor(ctx context.Context) (*monitor, error) {
	return openMonitor(ctx, filepath.Join(vm.spec.RunDir, monitorSocket))
}

// converse gives f a conversation with QEMU. The one that stops the guest is kept until
// it resumes. Any other ends with f, so that a running guest's events do not pile up in
// QEMU, and so does one that fails, which leaves nothing for the next to read.
func (vm *instance) converse(ctx context.Context, f func(*monitor) error) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	m := vm.kept.Swap(nil)
	if m != nil {
		m.watch(ctx)
	} else if m, err = vm.openMonitor(ctx); err != nil {
		return err
	}
	if err = f(m); err == nil && m.stopped && m.unwatch() {
		vm.kept.Store(m)
	} else {
		m.close()
	}
	return err
}

func (vm *instance) run(ctx context.Context, command string, arguments, result any) error {
	return vm.converse(ctx, func(m *monitor) error { return m.run(command, arguments, result) })
}

func (vm *instance) setStopped(ctx context.Context, command string, stopped bool) error {
	return vm.converse(ctx, func(m *monitor) error {
		m.stopped = stopped
		return m.run(command, nil, nil)
	})
}
