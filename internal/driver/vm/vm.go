// Package vm runs each machine as a QEMU microvm with a Linux kernel of its own.
//
// The guest's RAM is a private mapping of a file that is never written. A
// snapshot is a reflink of that file with the changed pages written over it, so
// its cost follows what the guest has changed, and the machines that start from
// it share every page that they leave alone. A later snapshot of the same guest is
// a reflink of the one before, where the host's kernel can track writes.
package vm

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/roostvm/roost/internal/driver"
	"github.com/roostvm/roost/internal/process"
)

// The accelerators.
const (
	KVM = "kvm"
	TCG = "tcg" // emulation
)

// Files in Spec.RunDir.
const (
	pidFile       = "qemu.pid"
	monitorSocket = "qmp.sock"
	linkSocket    = "link.sock"
	// startedFile appears once Start has succeeded, and holds a started.
	startedFile = "started.json"
)

// Files in a snapshot. Spec.StateDir holds a memoryFile too.
const (
	memoryFile   = "memory"
	devicesFile  = "devices"
	manifestFile = "manifest.json"
)

// mirrorFile, in Spec.StateDir, is the memory of the last snapshot or of the next.
const mirrorFile = "mirror"

// started is what a server must know of a QEMU that it adopts.
type started struct {
	platform
	// Tracker is QEMU's userfaultfd, or 0 if it has none.
	Tracker int `json:"tracker,omitzero"`
}

// Config sets up a Driver.
type Config struct {
	// Accel is KVM or TCG.
	Accel string
}

// Driver implements driver.Driver with QEMU.
type Driver struct {
	accel     string
	processor func() (string, error)
	tscKHz    func() int64
}

var _ driver.Driver = (*Driver)(nil)

// New returns a driver. Whether the host can run it shows at the first Start.
func New(config Config) *Driver {
	return &Driver{accel: config.Accel, processor: sync.OnceValues(processorDigest), tscKHz: sync.OnceValue(measureTSC)}
}

// Adopt implements driver.Driver. It does not speak to QEMU, so that one that
// hangs can be adopted and killed.
func (d *Driver) Adopt(ctx context.Context, spec driver.Spec) (driver.Instance, error) {
	proc, err := process.Open(filepath.Join(spec.RunDir, pidFile))
	if errors.Is(err, process.ErrGone) {
		return nil, driver.ErrNotRunning
	} else if err != nil {
		return nil, err
	}
	vm := newInstance(spec, proc)
	var s started
	err = readJSON(filepath.Join(spec.RunDir, startedFile), &s)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.Join(driver.ErrNotRunning, vm.Kill(ctx))
	} else if err != nil {
		return nil, errors.Join(err, vm.Close())
	}
	vm.platform, vm.mirror.tracker = s.platform, s.Tracker
	_ = vm.mirror.unlink() // it only takes space, and the next snapshot tries again
	return vm, nil
}

// markStarted makes the instance one that Adopt accepts.
func (vm *instance) markStarted() error {
	path := filepath.Join(vm.spec.RunDir, startedFile)
	if err := writeJSON(path+".new", started{vm.platform, vm.mirror.tracker}); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
